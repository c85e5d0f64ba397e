//! A store that the first release's command filled, in the hands of today's.
//!
//! `cargo xtask test old-store` builds that command, and names it in `OLD_CUDA_LOCATE`.

#[expect(dead_code, reason = "the tests in `command` use the rest")]
#[path = "command/sandbox.rs"]
mod sandbox;

use sandbox::{DEFAULT, Run, Sandbox};

const OLDER: &str = "cuda-12.9-cudnn-9.10.2";
const ENTRIES: [(&str, &str, &str); 2] = [(DEFAULT, "13.0", "9.19.1"), (OLDER, "12.9", "9.10.2")];

fn old(sandbox: &Sandbox, arguments: &[&str]) -> Run {
    let program = std::env::var_os("OLD_CUDA_LOCATE").expect("OLD_CUDA_LOCATE is not set");
    sandbox.run_program(program, arguments)
}

fn filled() -> Sandbox {
    let sandbox = Sandbox::new();
    for (_, cuda, cudnn) in ENTRIES {
        sandbox.offer(cuda, cudnn);
        old(&sandbox, &["install", "--cuda", cuda, "--cudnn", cudnn]).succeeds();
    }
    sandbox
}

#[test]
fn each_entry_is_whole_and_is_not_fetched_again() {
    let sandbox = filled();
    let list = sandbox.run(&["list"]).succeeds();
    for (name, cuda, cudnn) in ENTRIES {
        let row = list.lines().find(|line| line.trim_start().starts_with(name));
        assert!(row.is_some_and(|row| row.ends_with(" GB")), "{list}");
        assert!(sandbox.install(cuda, cudnn).contains("already installed"));
    }
    assert_eq!(sandbox.fetches(), ENTRIES.len());
}

#[test]
fn each_entry_gives_the_files_that_it_gave_before() {
    let sandbox = filled();
    for (name, _, cudnn) in ENTRIES {
        let doctor = ["doctor", "--json", "--installed", name];
        let (before, now) = (old(&sandbox, &doctor).json(), sandbox.run(&doctor).json());
        assert_eq!(now["cudnn"]["version"], cudnn);
        for field in [
            "/toolkit/root",
            "/toolkit/include_dirs",
            "/toolkit/lib_dirs",
            "/cudnn/library",
            "/cudnn/include_dir",
            "/cudnn/parts",
            "/cudnn/dependencies",
        ] {
            assert_eq!(now.pointer(field).unwrap(), before.pointer(field).unwrap(), "{field}");
        }
    }
}

#[test]
fn an_entry_can_be_removed() {
    let sandbox = filled();
    sandbox.run(&["uninstall", OLDER]).succeeds();
    assert_eq!(sandbox.store_contents(), [".lock", DEFAULT]);
}
