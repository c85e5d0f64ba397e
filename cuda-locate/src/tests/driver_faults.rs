//! A driver that is missing, hidden or does not start. Where a fix can be followed here, it is.

use std::time::Duration;

use super::installs::{DRIVER, MULTIARCH, version};
use super::{Fake, assert_holds, text};
use crate::Code::{DriverNotFound, DriverStub};
use crate::Severity::{Error, Warning};
use crate::driver::Finding;
use crate::machine::Failure;
use crate::search::Purpose;
use crate::{Locator, Problem};

const STUBS: &str = "/usr/local/cuda-12.4/lib64/stubs";
const COMPAT: &str = "/usr/local/cuda-12.4/compat";

fn without_driver() -> Fake {
    let mut machine = Fake::linux();
    machine.packages("12.4");
    machine.system_cudnn("9.1.0", "12.4");
    machine.failing_driver(&format!("{STUBS}/libcuda.so"), 34);
    machine
}

fn with_driver() -> Fake {
    let mut machine = without_driver();
    machine.gpus("12.4", &[86]);
    machine
}

impl Fake {
    /// What `Driver::probe` would say.
    fn verdict_at_run_time(&self) -> Option<Problem> {
        Finding::of(&Locator::new().search(self, Purpose::Run)).problem
    }

    /// The doctor and a program find this one problem, and word it alike.
    #[track_caller]
    fn assert_diagnosis(&self, code: crate::Code, words: &[&str]) {
        let report = self.report();
        let [problem] = report.problems() else { panic!("{:#?}", report.problems()) };
        assert_eq!(problem.code(), code, "{problem}");
        assert_holds(problem, words);
        assert_eq!(self.verdict_at_run_time().as_ref(), Some(problem));
    }

    #[track_caller]
    fn assert_driver_works(&self) {
        assert_eq!(self.report().problems(), []);
        assert_eq!(self.verdict_at_run_time(), None);
    }

    fn kernel_module(&mut self, release: &str) {
        let banner = format!(
            "NVRM version: NVIDIA UNIX x86_64 Kernel Module  {release}  Tue Mar  5\nGCC 12.2.0"
        );
        self.file("/proc/driver/nvidia/version", banner);
    }
}

#[test]
fn a_stub_hides_the_driver_under_the_name_that_cudarc_asks_for_first() {
    let mut machine = with_driver();
    machine.set("LD_LIBRARY_PATH", STUBS);
    machine.assert_diagnosis(DriverStub, &["lib64/stubs off LD_LIBRARY_PATH", DRIVER]);
    let report = machine.report();
    report.assert_says(DriverStub, Error, &[]);
    assert_eq!(report.driver().unwrap().gpus().len(), 1, "builds and `install` still know the GPU");

    machine.links_driver = true;
    assert_eq!(machine.verdict_at_run_time(), None, "a linked program never opens that name");
    machine.links_driver = false;
    machine.set("LD_LIBRARY_PATH", "");
    machine.assert_driver_works();
}

#[test]
fn a_link_to_the_stub_is_deleted_and_its_folder_kept() {
    let mut machine = with_driver();
    let link = format!("{MULTIARCH}/libcuda.so");
    machine.link(&link, &format!("{STUBS}/libcuda.so"));
    machine.assert_diagnosis(DriverStub, &[&format!("delete {link}, and run")]);
    machine.link(&link, "libcuda.so.1");
    machine.assert_driver_works();
}

#[test]
fn a_stub_with_no_driver_behind_it_gets_both_fixes() {
    let mut machine = without_driver();
    machine.set("LD_LIBRARY_PATH", STUBS);
    machine.assert_diagnosis(DriverStub, &["off LD_LIBRARY_PATH; then install the driver"]);
}

#[test]
fn a_stub_that_only_linked_programs_get_is_a_warning() {
    let mut machine = with_driver();
    machine.link(&format!("{MULTIARCH}/libcuda.so"), "libcuda.so.1");
    machine.link("/opt/shim/libcuda.so.1", &format!("{STUBS}/libcuda.so"));
    machine.set("LD_LIBRARY_PATH", "/opt/shim");
    machine.report().assert_says(DriverStub, Warning, &["/opt/shim", "link to libcuda.so.1"]);
    assert_eq!(machine.verdict_at_run_time(), None);
}

#[test]
fn each_copy_in_the_way_is_named_with_the_setting_that_leads_to_it() {
    let mut machine = with_driver();
    machine.failing_driver(&format!("{COMPAT}/libcuda.so.1"), 803);
    machine.assert_driver_works();

    machine.file("/etc/ld.so.conf.d/00-compat.conf", format!("{COMPAT}\n"));
    machine.loader_cache.push(COMPAT);
    let out_of_settings = "compat out of /etc/ld.so.conf.d/00-compat.conf, and run `sudo ldconfig`";
    machine.assert_diagnosis(DriverNotFound, &["forward-compatibility", out_of_settings, "803"]);
    machine.set("LD_LIBRARY_PATH", STUBS);
    machine.assert_diagnosis(DriverStub, &["stubs off LD_LIBRARY_PATH; take", out_of_settings]);
}

#[test]
fn a_compat_library_that_works_is_the_driver() {
    let mut machine = with_driver();
    machine.driver_at(&format!("{COMPAT}/libcuda.so.1"), "12.8", &[86]);
    machine.set("LD_LIBRARY_PATH", COMPAT);
    machine.assert_driver_works();
    assert_eq!(machine.report().driver().unwrap().cuda_version(), version("12.8"));
}

#[test]
fn on_wsl_a_distributions_driver_hides_the_one_from_windows() {
    let mut machine = without_driver();
    machine.driver_at("/usr/lib/wsl/lib/libcuda.so.1", "12.4", &[89]);
    machine.file("/etc/ld.so.conf.d/ld.wsl.conf", "/usr/lib/wsl/lib\n");
    machine.loader_cache.push("/usr/lib/wsl/lib");
    let copy = format!("{MULTIARCH}/libcuda.so");
    machine.failing_driver(&copy, 100);
    let removal = format!("remove {copy}, with the package");
    machine.assert_diagnosis(
        DriverNotFound,
        &["under WSL", &removal, "/usr/lib/wsl/lib/libcuda.so.1"],
    );
    machine.remove(&copy);
    machine.assert_driver_works();
}

#[test]
fn a_mount_that_the_loader_is_not_told_of_is_used_and_noted() {
    for folder in ["/usr/local/nvidia/lib64", "/run/nvidia/driver/usr/lib64", "/usr/lib/wsl/lib"] {
        let mut machine = without_driver();
        machine.driver_at(&format!("{folder}/libcuda.so.1"), "12.4", &[89]);
        machine.assert_driver_works();
        let report = machine.report();
        assert!(text(report.driver().unwrap().library()).starts_with(folder));
        assert_holds(&report.notes()[0], &[folder, "LD_LIBRARY_PATH"]);
        machine.set("LD_LIBRARY_PATH", folder);
        assert!(machine.report().notes().is_empty());
    }
}

#[test]
fn a_damaged_file_is_named_and_one_cut_short_is_never_loaded() {
    let mut machine = without_driver();
    machine.file(DRIVER, b"\x7fELF\x02\x01");
    machine.assert_diagnosis(DriverNotFound, &[DRIVER, "is truncated", "reinstall"]);
    assert!(!machine.driver_started.get());

    machine.file(DRIVER, "");
    machine.assert_diagnosis(DriverNotFound, &[DRIVER, "is empty", "--gpus all"]);
    // The loader's cache has no empty file, so a mounted driver comes first.
    machine.driver_at("/mounted/libcuda.so.1", "12.4", &[89]);
    machine.loader_cache.push("/mounted");
    machine.assert_driver_works();

    machine.loader_cache.clear();
    machine.link(DRIVER, "libcuda.so.550.54.15");
    machine.assert_diagnosis(DriverNotFound, &[DRIVER, "a link to nothing"]);
}

#[test]
fn a_driver_that_is_slow_to_start_is_not_taken_for_a_broken_one() {
    let mut machine = without_driver();
    machine.driver_at(DRIVER, "12.4", &[89]);
    machine.driver_silence = Some(Failure::TimedOut(Duration::from_secs(20)).to_string());
    machine.assert_diagnosis(DriverNotFound, &[DRIVER, "is busy", "in 20 s", "try again"]);
    machine.driver_silence = Some("crashed the process that started it".to_owned());
    machine.assert_diagnosis(DriverNotFound, &[DRIVER, "does not work", "reinstall"]);
}

type Change = fn(&mut Fake);

const DOCKER: Change = |machine| machine.file("/.dockerenv", "");
const POD: Change = |machine| machine.set("KUBERNETES_SERVICE_HOST", "10.0.0.1");
const WSL: Change = |m| m.file("/proc/sys/kernel/osrelease", "5.15.90.1-microsoft-standard-WSL2\n");
const JETSON: Change =
    |machine| machine.file("/etc/nv_tegra_release", "# R36 (release), REVISION: 4.3");
const NOUVEAU: Change = |machine| machine.folder("/sys/module/nouveau", true);
const MODULE: Change = |machine| machine.kernel_module("550.54.15");
const OLD_MODULE: Change = |machine| machine.kernel_module("535.183.01");
const DENIED: Change = |machine| machine.denied.push("/dev/nvidiactl");
const NO_DEVICES: Change = |machine| machine.set("CUDA_VISIBLE_DEVICES", "");

#[test]
fn each_status_and_state_has_a_cure_of_its_own() {
    let cases: &[(i32, &[Change], &[&str])] = &[
        (100, &[MODULE], &["no GPU", "nvidia-smi"]),
        (0, &[MODULE], &["no GPU"]),
        (100, &[], &["modprobe nvidia`", "Secure Boot"]),
        (100, &[NO_DEVICES, DOCKER], &["unset CUDA_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES=\"\""]),
        (101, &[NO_DEVICES], &["twice"]),
        (101, &[], &["one of the GPUs"]),
        (100, &[DOCKER], &["--gpus all"]),
        (100, &[POD], &["nvidia.com/gpu"]),
        (100, &[WSL], &["on Windows", "wsl --update"]),
        (100, &[NOUVEAU], &["blacklist nouveau"]),
        (100, &[DENIED, MODULE], &["join the group"]),
        (100, &[DENIED, DOCKER], &["restart the container"]),
        (999, &[JETSON], &["--runtime nvidia"]),
        (999, &[MODULE], &["suspend", "nvidia_uvm"]),
        (999, &[DOCKER], &["on the host", "nvidia_uvm"]),
        (999, &[OLD_MODULE], &["does not match", "535.183.01", "550.54.15", "restart"]),
        (803, &[OLD_MODULE], &["does not match", "535.183.01", "restart the machine"]),
        (804, &[], &["does not match", "restart the machine"]),
        (803, &[DOCKER], &["out of the image"]),
        (802, &[DOCKER], &["NVSwitch", "nvidia-fabricmanager"]),
        (805, &[], &["nvidia-cuda-mps-control"]),
        (808, &[], &["no room"]),
        (46, &[], &["--compute-mode"]),
        (102, &[], &["licence"]),
        (214, &[], &["--gpu-reset"]),
        (2, &[], &["ulimit -v"]),
        (304, &[], &["seccomp"]),
        (500, &[DOCKER], &["Docker Desktop"]),
        (801, &[], &["vGPU"]),
        (12345, &[], &["returned 12345", "reinstall"]),
    ];
    for &(status, changes, words) in cases {
        let mut machine = without_driver();
        machine.failing_driver(&format!("{MULTIARCH}/libcuda.so.550.54.15"), status);
        machine.link(DRIVER, "libcuda.so.550.54.15");
        changes.iter().for_each(|change| change(&mut machine));
        machine.assert_diagnosis(DriverNotFound, words);
        assert_eq!(machine.report().driver().unwrap().cuda_version(), version("12.4"));
    }
}

#[test]
fn a_compat_library_with_no_driver_behind_it_is_blamed_only_for_a_mismatch() {
    for (status, words) in [(803, "cuda-compat"), (804, "data-centre"), (100, "given no GPU")] {
        let mut machine = without_driver();
        DOCKER(&mut machine);
        machine.failing_driver(&format!("{COMPAT}/libcuda.so.1"), status);
        machine.set("LD_LIBRARY_PATH", COMPAT);
        machine.assert_diagnosis(DriverNotFound, &[COMPAT, words]);
    }
}

#[test]
fn where_there_is_no_library_the_fix_suits_the_kind_of_machine() {
    let cases: &[(&[Change], &str)] = &[
        (&[], "install the driver ("),
        (&[DOCKER], "NVIDIA Container Toolkit"),
        (&[DOCKER, MODULE], "NVIDIA_DRIVER_CAPABILITIES"),
        (&[POD], "nvidia.com/gpu"),
        (&[WSL], "never inside Linux"),
        (&[JETSON], "nvidia-l4t-cuda"),
        (&[NOUVEAU], "blacklist nouveau"),
        (&[MODULE], "libnvidia-compute"),
    ];
    for &(changes, words) in cases {
        let mut machine = without_driver();
        changes.iter().for_each(|change| change(&mut machine));
        machine.assert_diagnosis(DriverNotFound, &["libcuda.so.1 cannot be loaded", words]);
    }
}

#[test]
fn windows_gets_no_cure_of_linuxs() {
    for (status, words) in
        [(2, "paging file"), (100, "Device Manager"), (803, "reinstall"), (999, "reinstall")]
    {
        let mut machine = Fake::windows();
        machine.failing_driver("C:/Windows/System32/nvcuda.dll", status);
        machine.report().assert_says(DriverNotFound, Warning, &["nvcuda.dll", words]);
    }
}
