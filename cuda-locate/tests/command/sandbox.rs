//! A temporary home in which the command runs, with `mock/pip` as its pip.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use serde_json::Value;
use tempfile::TempDir;

/// The entry that most tests install.
pub(crate) const DEFAULT: &str = "cuda-13.0-cudnn-9.19.1";

const CUDNN_PARTS: [&str; 7] =
    ["graph", "ops", "cnn", "adv", "heuristic", "engines_precompiled", "engines_runtime_compiled"];

pub(crate) struct Sandbox(TempDir);

impl Sandbox {
    pub(crate) fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub(crate) fn path(&self, below: &str) -> PathBuf {
        below.split('/').fold(self.0.path().to_owned(), |path, name| path.join(name))
    }

    pub(crate) fn entry(&self, name: &str) -> PathBuf {
        self.path(&format!("store/v1/{name}"))
    }

    pub(crate) fn store_contents(&self) -> Vec<String> {
        let children = fs::read_dir(self.path("store/v1")).unwrap();
        let mut names: Vec<_> =
            children.map(|c| c.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    /// How often the mock was asked to install.
    pub(crate) fn fetches(&self) -> usize {
        fs::read_to_string(self.path("requests")).unwrap().lines().count()
    }

    /// Makes a toolkit of `cuda.h` alone, whose `CUDA_VERSION` is `version`.
    pub(crate) fn toolkit(&self, name: &str, version: u32) -> PathBuf {
        let root = self.path(name);
        write(&root.join("include/cuda.h"), format!("#define CUDA_VERSION {version}\n"));
        root
    }

    /// Sets what the mock delivers: wheels laid out as NVIDIA's, without nvcc.
    pub(crate) fn offer(&self, cuda: &str, cudnn: &str) {
        let numbers =
            |text: &str| -> Vec<u32> { text.split('.').map(|n| n.parse().unwrap()).collect() };
        let (&[major, minor], &[nine, cudnn_minor, patch]) =
            (&numbers(cuda)[..], &numbers(cudnn)[..])
        else {
            panic!("bad versions {cuda} and {cudnn}");
        };
        let wheel = |name: &str| if major < 13 { name.to_owned() } else { format!("cu{major}") };
        let cudnn_version = format!(
            "#define CUDNN_MAJOR {nine}\n#define CUDNN_MINOR {cudnn_minor}\n#define CUDNN_PATCHLEVEL {patch}\n"
        );
        let cuda_version = format!("#define CUDA_VERSION {}\n", major * 1000 + minor * 10);
        let mut files = vec![
            (format!("{}/include/cuda.h", wheel("cuda_runtime")), cuda_version.into_bytes()),
            ("cudnn/include/cudnn.h".into(), "#include \"cudnn_version.h\"\n".into()),
            ("cudnn/include/cudnn_version.h".into(), cudnn_version.into_bytes()),
            library(&wheel("cuda_runtime"), "cudart", major),
            library(&wheel("cublas"), "cublasLt", major),
            library(&wheel("cuda_nvrtc"), "nvrtc", major),
            library("cudnn", "cudnn", nine),
        ];
        files.extend(CUDNN_PARTS.map(|part| library("cudnn", &format!("cudnn_{part}"), nine)));

        let offer = self.wheel("offer", &format!("nvidia_cudnn_cu{major}-{cudnn}.7"), files);
        for package in ["cuda_toolkit", "nvidia_cuda_runtime", "nvidia_cublas", "nvidia_cuda_nvrtc"]
        {
            write(&offer.join(format!("{package}-{cuda}.1.dist-info/RECORD")), "");
        }
    }

    /// Sets what the mock delivers when it is asked for NCCL.
    #[cfg(target_os = "linux")]
    pub(crate) fn offer_nccl(&self, nccl: &str) {
        let numbers = ["MAJOR", "MINOR", "PATCH"].into_iter().zip(nccl.split('.'));
        let header: String =
            numbers.map(|(name, n)| format!("#define NCCL_{name} {n}\n")).collect();
        let files = vec![("nccl/include/nccl.h".into(), header.into()), library("nccl", "nccl", 2)];
        self.wheel("offer-nccl", &format!("nvidia_nccl_cu13-{nccl}"), files);
    }

    /// Makes `folder` hold one unpacked wheel, whose files lie below `nvidia`.
    fn wheel(&self, folder: &str, package: &str, files: Vec<(String, Vec<u8>)>) -> PathBuf {
        let folder = self.path(folder);
        if folder.exists() {
            fs::remove_dir_all(&folder).unwrap();
        }
        let mut record = String::new();
        for (path, content) in files {
            record += &format!("nvidia/{path},sha256=x,{}\n", content.len());
            write(&folder.join("nvidia").join(path), content);
        }
        write(&folder.join(format!("{package}.dist-info/RECORD")), record);
        folder
    }

    pub(crate) fn install(&self, cuda: &str, cudnn: &str) -> String {
        self.offer(cuda, cudnn);
        self.run(&["install", "--cuda", cuda, "--cudnn", cudnn]).succeeds()
    }

    /// The command with none of this machine's variables, so that only the mock can be its pip.
    pub(crate) fn run(&self, arguments: &[&str]) -> Run {
        self.run_program(env!("CARGO_BIN_EXE_cuda-locate"), arguments)
    }

    /// As [`Self::run`], for any build of the command.
    pub(crate) fn run_program(&self, program: impl AsRef<OsStr>, arguments: &[&str]) -> Run {
        let mut command = Command::new(program);
        command.args(arguments).env_clear().current_dir(self.0.path());
        command.envs(env::var_os("SystemRoot").map(|root| ("SystemRoot", root)));
        Run(command)
            .env(
                "PATH",
                Path::new(env!("CARGO_MANIFEST_DIR")).join("tests").join("command").join("mock"),
            )
            .env("CUDA_LOCATE_HOME", self.path("store"))
            .env("MOCK_HOME", self.0.path())
            .env("MOCK_STATUS", "0")
    }
}

pub(crate) struct Run(Command);

impl Run {
    pub(crate) fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.0.env(name, value);
        self
    }

    /// Sends standard output, and perhaps standard error, to a disk that is full.
    #[cfg(target_os = "linux")]
    pub(crate) fn onto_full_disk(mut self, errors_too: bool) -> Self {
        let full = || fs::File::create("/dev/full").unwrap();
        self.0.stdout(full());
        if errors_too {
            self.0.stderr(full());
        }
        self
    }

    #[cfg(unix)]
    pub(crate) fn spawn(mut self) -> std::process::Child {
        use std::process::Stdio;
        self.0.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    }

    /// Gives standard output, then standard error.
    #[track_caller]
    pub(crate) fn exits(mut self, code: i32) -> String {
        let output = self.0.output().unwrap();
        let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        assert_eq!(output.status.code(), Some(code), "{text}");
        text
    }

    #[track_caller]
    pub(crate) fn succeeds(self) -> String {
        self.exits(0)
    }

    /// Gives standard output whatever the status, which this machine's driver has a say in.
    pub(crate) fn stdout(mut self) -> String {
        String::from_utf8(self.0.output().unwrap().stdout).unwrap()
    }

    pub(crate) fn json(self) -> Value {
        serde_json::from_str(&self.stdout()).unwrap()
    }
}

fn write(path: &Path, content: impl AsRef<[u8]>) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, content).unwrap();
}

/// A library's place in a wheel, and a header for this processor with nothing behind it.
fn library(wheel: &str, stem: &str, major: u32) -> (String, Vec<u8>) {
    let arm = cfg!(target_arch = "aarch64");
    let mut bytes = vec![0; 256];
    let mut put = |at: usize, field: &[u8]| bytes[at..at + field.len()].copy_from_slice(field);
    if cfg!(windows) {
        put(0, b"MZ");
        put(60, &[64]);
        put(64, if arm { b"PE\0\0\x64\xaa" } else { b"PE\0\0\x64\x86" });
        // The size and the magic number of a 64-bit optional header.
        put(84, &[112]);
        put(88, &[0x0b, 0x02]);
        let tag = if stem == "nvrtc" { format!("{major}0_0") } else { major.to_string() };
        (format!("{wheel}/bin/{stem}64_{tag}.dll"), bytes)
    } else {
        put(0, b"\x7fELF\x02\x01\x01");
        put(18, &[if arm { 183 } else { 62 }]);
        (format!("{wheel}/lib/lib{stem}.so.{major}"), bytes)
    }
}
