//! From `cuInit`'s status and the state of the machine to the cause and its cure.
//!
//! The statuses are those of `CUresult` in `cuda.h`. In each table the first row that fits wins.

use super::DOWNLOAD;
use super::files::{self, Attempt};
use super::state::State::{
    Compat, Container, DeviceDenied, DevicesChosen, Jetson, Kubernetes, ModuleDiffers,
    ModuleLoaded, ModuleMissing, Nouveau, Windows, Wsl,
};
use super::state::{self, State, VISIBLE_DEVICES};
use crate::machine::TIMED_OUT;
use crate::search::Search;
use crate::{Code, Problem};

struct Fault {
    /// Empty for any.
    statuses: &'static [i32],
    /// All must hold.
    states: &'static [State],
    cause: &'static str,
    /// `{download}` stands for the address of NVIDIA's drivers.
    fix: &'static str,
}

/// `CUDA_ERROR_NO_DEVICE`, or success with a count of none.
const NO_DEVICE: &[i32] = &[0, 100];
/// With those, `_NOT_INITIALIZED`, `_OPERATING_SYSTEM`, `_NOT_PERMITTED` and `_UNKNOWN`.
const UNSPECIFIC: &[i32] = &[0, 100, 3, 304, 800, 999];
/// `_SYSTEM_DRIVER_MISMATCH` and `_COMPAT_NOT_SUPPORTED_ON_DEVICE`.
const MISMATCH: &[i32] = &[803, 804];

const NO_MEMORY: &str = "the driver cannot reserve the memory or address space that it needs";
const MISMATCHED: &str = "the driver's library does not match its kernel module";
const RESTART: &str = "restart the machine (reboot), which loads the updated module; if that does not \
                       help, remove the packages of all but one release of the driver";
const PASS_GPUS: &str = "start the container with `--gpus all` (Podman: `--device nvidia.com/gpu=all`; \
                         Apptainer: `--nv`). Its host needs the NVIDIA Container Toolkit, and a driver \
                         ({download}) whose `nvidia-smi` lists a GPU";
const REQUEST_GPUS: &str = "give the pod a limit of `nvidia.com/gpu: 1`, and `runtimeClassName: nvidia` \
                            where that is not the default; with plain Docker, pass `--gpus all`";
const WINDOWS_SIDE: &str = "install or update the driver on Windows ({download}), never inside Linux; \
                            then run `wsl --update` and `wsl --shutdown`";
const REINSTALL: &str = "reinstall the driver ({download}) and restart the machine";
const WAIT: &str = "try again when fewer programs are starting on the GPU; if `nvidia-smi` hangs too, \
                    restart the machine";
const BLOCK_NOUVEAU: &str = "install NVIDIA's driver ({download}), put `blacklist nouveau` in \
                             /etc/modprobe.d, rebuild the initramfs and restart the machine";

/// The library was loaded, and gave no GPU.
#[rustfmt::skip]
const NOT_STARTED: &[Fault] = &[
    Fault { statuses: &[804], states: &[Compat],
        cause: "this GPU does not support forward compatibility, which is for data-centre GPUs",
        fix: "remove the package cuda-compat, and use a CUDA that the machine's own driver supports" },
    Fault { statuses: MISMATCH, states: &[Compat],
        cause: "the forward-compatibility library does not support this kernel module",
        fix: "remove the package cuda-compat so that the machine's own driver is loaded; a container \
              gets that one with `--gpus all`" },
    Fault { statuses: MISMATCH, states: &[Windows], cause: MISMATCHED, fix: REINSTALL },
    Fault { statuses: MISMATCH, states: &[Container], cause: MISMATCHED,
        fix: "take the driver's packages out of the image, since the runtime mounts the host's; after \
              a driver update, restart the host (reboot)" },
    Fault { statuses: MISMATCH, states: &[], cause: MISMATCHED, fix: RESTART },
    Fault { statuses: &[802], states: &[],
        cause: "the GPUs' NVSwitch fabric is not set up",
        fix: "install Fabric Manager of exactly the driver's release on the host, and run `sudo \
              systemctl enable --now nvidia-fabricmanager`" },
    Fault { statuses: &[805, 806, 807, 810], states: &[],
        cause: "the Multi-Process Service (MPS) does not answer",
        fix: "restart it (`echo quit | nvidia-cuda-mps-control`, then `nvidia-cuda-mps-control -d`) as \
              this user and with this CUDA_MPS_PIPE_DIRECTORY, or leave it stopped" },
    Fault { statuses: &[808, 809], states: &[],
        cause: "the Multi-Process Service (MPS) has no room for another client",
        fix: "end one of its clients, or lower CUDA_DEVICE_MAX_CONNECTIONS" },
    Fault { statuses: &[46], states: &[],
        cause: "the GPU is busy, or its compute mode admits no further process",
        fix: "end the process that `nvidia-smi` lists, or run `sudo nvidia-smi --compute-mode=DEFAULT`" },
    Fault { statuses: &[102], states: &[],
        cause: "the virtual GPU has no licence",
        fix: "set up the licence client (nvidia-gridd); `nvidia-smi -q` shows its status" },
    Fault { statuses: &[214], states: &[],
        cause: "the GPU's memory has an uncorrectable ECC error",
        fix: "run `sudo nvidia-smi --gpu-reset`, or restart the machine" },
    Fault { statuses: &[2], states: &[Windows], cause: NO_MEMORY,
        fix: "close other programs, or enlarge the paging file" },
    Fault { statuses: &[2], states: &[], cause: NO_MEMORY,
        fix: "lift any limit of `ulimit -v`, free memory, or name fewer GPUs in CUDA_VISIBLE_DEVICES; \
              under AddressSanitizer, set ASAN_OPTIONS=protect_shadow_gap=0" },
    Fault { statuses: &[801], states: &[],
        cause: "this system does not support CUDA on the GPU",
        fix: "in a virtual machine, use pass-through or a vGPU profile for compute; elsewhere, update \
              the driver ({download})" },
    Fault { statuses: &[500], states: &[Container],
        cause: "the container lacks a part of the driver",
        fix: "update the NVIDIA Container Toolkit, or Docker Desktop, on the host" },
    Fault { statuses: &[101], states: &[DevicesChosen],
        cause: "CUDA_VISIBLE_DEVICES names a GPU twice, or one that cannot be used",
        fix: "unset CUDA_VISIBLE_DEVICES, or name each GPU of `nvidia-smi -L` at most once" },
    Fault { statuses: &[101], states: &[],
        cause: "one of the GPUs cannot be used",
        fix: "name the sound ones of `nvidia-smi -L` in CUDA_VISIBLE_DEVICES, or restart the machine" },
    Fault { statuses: NO_DEVICE, states: &[DevicesChosen],
        cause: "the driver sees no GPU",
        fix: "unset CUDA_VISIBLE_DEVICES, or set it to GPUs that `nvidia-smi -L` lists" },
    Fault { statuses: NO_DEVICE, states: &[Windows],
        cause: "the driver sees no GPU",
        fix: "check that `nvidia-smi` lists one, and that it is enabled in the Device Manager and in a \
              laptop's power mode" },
    Fault { statuses: &[], states: &[Windows], cause: "the driver does not start", fix: REINSTALL },
    Fault { statuses: UNSPECIFIC, states: &[Wsl], cause: "WSL gives the driver no GPU", fix: WINDOWS_SIDE },
    Fault { statuses: UNSPECIFIC, states: &[DeviceDenied, Container],
        cause: "the container is denied the GPU's device files",
        fix: "restart the container, since `systemctl daemon-reload` on the host can revoke them; under \
              SELinux, pass `--security-opt label=disable`" },
    Fault { statuses: UNSPECIFIC, states: &[DeviceDenied],
        cause: "this user may not open the GPU's device files",
        fix: "join the group that `ls -l /dev/nvidia*` shows, often video, and log in again; on a \
              cluster, ask the scheduler for a GPU" },
    Fault { statuses: UNSPECIFIC, states: &[Jetson],
        cause: "the driver cannot reach the Jetson's GPU",
        fix: "join the groups video and render, and log in again; start a container with `--runtime nvidia`" },
    Fault { statuses: UNSPECIFIC, states: &[Nouveau],
        cause: "the GPU is held by the nouveau driver, which has no CUDA", fix: BLOCK_NOUVEAU },
    Fault { statuses: NO_DEVICE, states: &[Kubernetes], cause: "the pod was given no GPU", fix: REQUEST_GPUS },
    Fault { statuses: NO_DEVICE, states: &[Container], cause: "the container was given no GPU", fix: PASS_GPUS },
    Fault { statuses: UNSPECIFIC, states: &[ModuleDiffers], cause: MISMATCHED, fix: RESTART },
    Fault { statuses: NO_DEVICE, states: &[ModuleMissing],
        cause: "the driver sees no GPU, since its kernel module is not loaded",
        fix: "run `sudo modprobe nvidia`; if that fails, build the module for this kernel (`sudo dkms \
              autoinstall`), and under Secure Boot enrol its key" },
    Fault { statuses: NO_DEVICE, states: &[],
        cause: "the driver sees no GPU",
        fix: "check that `nvidia-smi` lists one, and read `dmesg | grep NVRM` if not: Blackwell needs the \
              open kernel module. In MIG mode, create an instance" },
    Fault { statuses: &[304], states: &[],
        cause: "the system refused the driver a call",
        fix: "loosen the sandbox (seccomp, AppArmor, a service's restrictions) so that it allows \
              /dev/nvidia*, /proc and Unix sockets" },
    Fault { statuses: &[3, 999], states: &[],
        cause: "the driver cannot use its module nvidia_uvm, as often after a suspend",
        fix: "on the host, end all CUDA programs and run `sudo modprobe -r nvidia_uvm; sudo \
              nvidia-modprobe -u -c=0`, or restart the machine. A process that forked after using CUDA \
              must start anew" },
];

/// There is no library to load.
#[rustfmt::skip]
const ABSENT: &[Fault] = &[
    Fault { statuses: &[], states: &[Windows], cause: "", fix: "install the driver ({download})" },
    Fault { statuses: &[], states: &[Jetson], cause: "",
        fix: "install JetPack's package nvidia-l4t-cuda; start a container with `--runtime nvidia`" },
    Fault { statuses: &[], states: &[Wsl], cause: "",
        fix: "install the driver on Windows ({download}), never inside Linux, and run `wsl --shutdown`; \
              start a container with `--gpus all`" },
    Fault { statuses: &[], states: &[Kubernetes], cause: "", fix: REQUEST_GPUS },
    Fault { statuses: &[], states: &[Container, ModuleLoaded], cause: ", though the host has one",
        fix: "start the container with `--gpus all` (Apptainer: `--nv`), and keep `compute` in \
              NVIDIA_DRIVER_CAPABILITIES if that is set" },
    Fault { statuses: &[], states: &[Container], cause: "", fix: PASS_GPUS },
    Fault { statuses: &[], states: &[Nouveau], cause: ", only nouveau", fix: BLOCK_NOUVEAU },
    Fault { statuses: &[], states: &[ModuleLoaded], cause: ", only its kernel module",
        fix: "install the CUDA library of the module's release: libnvidia-compute-<release> (Ubuntu), \
              libcuda1 (Debian), nvidia-driver-cuda-libs (RHEL) or nvidia-utils (Arch)" },
];

fn first_that_fits(
    table: &'static [Fault],
    search: &Search<'_>,
    attempt: Option<&Attempt>,
    status: i32,
) -> Option<&'static Fault> {
    table.iter().find(|fault| {
        (fault.statuses.is_empty() || fault.statuses.contains(&status))
            && fault.states.iter().all(|state| state.holds(search, attempt))
    })
}

fn problem(search: &Search<'_>, message: String, fix: &str) -> Problem {
    let problem = Problem::new(Code::DriverNotFound, message, fix.replace("{download}", DOWNLOAD));
    state::module_release(search)
        .into_iter()
        .fold(problem, |p, release| p.detail("module", release))
}

/// Why the library of `attempt` gave no GPU.
pub(super) fn of(search: &Search<'_>, attempt: &Attempt) -> Problem {
    let status = match &attempt.answer {
        Ok(answer) => answer.status,
        Err(why) => return broken(search, attempt, why).at("driver", &attempt.file, why),
    };
    let (cause, fix) = first_that_fits(NOT_STARTED, search, Some(attempt), status)
        .map_or(("the driver does not start", REINSTALL), |fault| (fault.cause, fault.fix));
    let release = state::library_release(search, &attempt.file).map(|release| release + ", ");
    let outcome = format!("{}cuInit returned {status}", release.unwrap_or_default());
    let problem = problem(search, cause.to_owned(), fix).at("driver", &attempt.file, outcome);
    match search.machine.variable(VISIBLE_DEVICES) {
        Some(value) => problem.detail("set", format_args!("{VISIBLE_DEVICES}={value:?}")),
        None => problem,
    }
}

fn broken(search: &Search<'_>, attempt: &Attempt, why: &str) -> Problem {
    let (message, fix) = if why.starts_with(TIMED_OUT) {
        ("the driver is busy, or has hung", WAIT)
    } else if !files::is_empty(search, &attempt.file) || search.host.is_windows() {
        ("the driver does not work", if Wsl.holds(search, None) { WINDOWS_SIDE } else { REINSTALL })
    } else {
        (
            "the driver's library is only the placeholder over which a container's runtime mounts it",
            if Kubernetes.holds(search, None) { REQUEST_GPUS } else { PASS_GPUS },
        )
    };
    problem(search, message.to_owned(), fix)
}

/// `refusal` is the loader's reason.
pub(super) fn absent(search: &Search<'_>, refusal: &str) -> Problem {
    let usual = "install the driver ({download}); start a container with `--gpus all`";
    let (cause, fix) = first_that_fits(ABSENT, search, None, 0)
        .map_or(("", usual), |fault| (fault.cause, fault.fix));
    let name = files::names(search).last().copied().unwrap_or_default();
    let message = format!("no NVIDIA driver was found{cause}: {name} cannot be loaded");
    let problem = problem(search, message, fix).detail("cause", refusal);
    let folders = files::listed_folders(search).into_iter();
    let named = folders.filter(|folder| search.names(folder).iter().any(|other| other == name));
    let dangling = named.map(|folder| folder.join(name)).filter(|link| search.kind(link).is_none());
    dangling.fold(problem, |problem, link| problem.at("found", &link, "a link to nothing"))
}
