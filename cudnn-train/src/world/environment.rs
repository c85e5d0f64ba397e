//! Reads the variables of `torchrun` and of Slurm.

use std::{num::NonZero, str::FromStr, time::Duration};

use super::rendezvous::Rendezvous;
use crate::error::{Result, ensure, invalid};

/// The names that a launcher gives its variables.
struct Launcher {
    world_size: &'static str,
    rank: &'static str,
    local_rank: &'static str,
    /// Together they tell a job from the others on the same machines.
    job: [&'static str; 2],
}

/// `torchrun` comes first, since Slurm may have started it.
const LAUNCHERS: [Launcher; 2] = [
    Launcher {
        world_size: "WORLD_SIZE",
        rank: "RANK",
        local_rank: "LOCAL_RANK",
        job: ["TORCHELASTIC_RUN_ID", "MASTER_PORT"],
    },
    // A batch script has `SLURM_NTASKS` too, though only `srun` starts the tasks.
    Launcher {
        world_size: "SLURM_STEP_NUM_TASKS",
        rank: "SLURM_PROCID",
        local_rank: "SLURM_LOCALID",
        job: ["SLURM_JOB_ID", "SLURM_STEP_ID"],
    },
];

const LOOPBACK: &str = "127.0.0.1";

/// Those of PyTorch.
const MASTER_PORT: u16 = 29500;
const LIMIT: Duration = Duration::from_secs(600);

/// With no `MASTER_PORT`, Slurm's jobs are spread over so many ports.
const PORTS: u64 = 2000;

type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

/// The ordinal of this rank's GPU, and where it meets the others.
pub(super) fn read(get: Variables) -> Result<(usize, Rendezvous)> {
    let limit =
        number(get, "CUDNN_TRAIN_TIMEOUT")?.map(NonZero::get).map_or(LIMIT, Duration::from_secs);
    let Some(launcher) = LAUNCHERS.iter().find(|launcher| get(launcher.world_size).is_some())
    else {
        let host = LOOPBACK.into();
        return Ok((0, Rendezvous { rank: 0, world_size: 1, job: 0, host, port: 0, limit }));
    };
    let missing = |name| invalid!("{} is set, but {name} is not", launcher.world_size);
    let required = |name| number::<u32>(get, name)?.ok_or_else(|| missing(name));
    let (rank, world_size) = (required(launcher.rank)?, required(launcher.world_size)?);
    ensure!(rank < world_size, "{} is {rank}, but there are {world_size} ranks", launcher.rank);

    // Slurm can give each task a GPU of its own.
    let sees_one = get("CUDA_VISIBLE_DEVICES").is_some_and(|list| !list.contains(','));
    let ordinal = if sees_one { 0 } else { required(launcher.local_rank)? as usize };

    let is_local = world_size == 1 || number(get, "LOCAL_WORLD_SIZE")? == Some(world_size);
    let host = is_local.then(|| LOOPBACK.into()).or_else(|| get("MASTER_ADDR"));
    let host = host.or_else(|| Some(first_host(&get("SLURM_STEP_NODELIST")?)));
    let host = host.ok_or_else(|| missing("MASTER_ADDR"))?;

    let spread = (number::<u64>(get, "SLURM_JOB_ID")?.unwrap_or(0) % PORTS) as u16;
    let taken = number(get, "MASTER_PORT")?.unwrap_or(MASTER_PORT + spread);
    let beside = taken.checked_add(1).unwrap_or(u16::MAX - 1);
    let port = number(get, "CUDNN_TRAIN_PORT")?.map_or(beside, NonZero::get);

    let job = crc32fast::hash(
        launcher.job.map(|name| get(name).unwrap_or_default()).join(" ").as_bytes(),
    );
    Ok((ordinal, Rendezvous { rank, world_size, job, host, port, limit }))
}

fn number<T: FromStr<Err: std::fmt::Display>>(get: Variables, name: &str) -> Result<Option<T>> {
    let parse =
        |text: String| text.trim().parse().map_err(|error| invalid!("{name} is {text:?}: {error}"));
    get(name).map(parse).transpose()
}

/// The first of a list such as `rack[1-2]-node[07,09-12],spare`.
fn first_host(mut list: &str) -> String {
    let mut host = String::new();
    let before = |text: &str, ends: &[char]| text.find(ends).unwrap_or(text.len());
    loop {
        let (plain, rest) = list.split_at(before(list, &['[', ',']));
        host.push_str(plain);
        let Some((ranges, rest)) = rest.strip_prefix('[').and_then(|rest| rest.split_once(']'))
        else {
            return host;
        };
        host.push_str(&ranges[..before(ranges, &['-', ','])]);
        list = rest;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TORCHRUN: &str = "WORLD_SIZE=8 RANK=5 LOCAL_RANK=1 MASTER_ADDR=head MASTER_PORT=1234";
    const SRUN: &str = "SLURM_STEP_NUM_TASKS=4 SLURM_PROCID=3 SLURM_LOCALID=2 SLURM_JOB_ID=4007 \
                        SLURM_STEP_NODELIST=rack[1-2]-node[07,09-12],spare[1-2]";

    /// The first setting of a name counts.
    fn read_from(settings: &[&str]) -> Result<(usize, Rendezvous)> {
        let pairs =
            || settings.iter().flat_map(|line| line.split(' ').flat_map(|x| x.split_once('=')));
        read(&|name| pairs().find(|pair| pair.0 == name).map(|pair| pair.1.into()))
    }

    #[test]
    fn each_launcher_gives_the_place_the_gpu_and_the_address() {
        for (settings, wanted) in [
            (&["SLURM_NTASKS=4 SLURM_PROCID=0"][..], "0 of 1 on GPU 0, 127.0.0.1:0 for 600s"),
            (&[TORCHRUN], "5 of 8 on GPU 1, head:1235 for 600s"),
            (&[TORCHRUN, SRUN], "5 of 8 on GPU 1, head:1235 for 600s"),
            (&[TORCHRUN, "LOCAL_WORLD_SIZE=8"], "5 of 8 on GPU 1, 127.0.0.1:1235 for 600s"),
            (
                &[TORCHRUN, "CUDNN_TRAIN_PORT=7 CUDNN_TRAIN_TIMEOUT=9"],
                "5 of 8 on GPU 1, head:7 for 9s",
            ),
            (&[SRUN], "3 of 4 on GPU 2, rack1-node07:29508 for 600s"),
            (
                &[SRUN, "CUDA_VISIBLE_DEVICES=3 MASTER_ADDR=head"],
                "3 of 4 on GPU 0, head:29508 for 600s",
            ),
            (&["SLURM_STEP_NODELIST=a,b[1-2]", SRUN], "3 of 4 on GPU 2, a:29508 for 600s"),
        ] {
            let (gpu, Rendezvous { rank, world_size, host, port, limit, .. }) =
                read_from(settings).unwrap();
            assert_eq!(
                format!("{rank} of {world_size} on GPU {gpu}, {host}:{port} for {limit:?}"),
                wanted
            );
        }
        let job = |step| read_from(&[SRUN, step]).unwrap().1.job;
        assert_ne!(job("SLURM_STEP_ID=0"), job("SLURM_STEP_ID=1"));
    }

    #[test]
    fn a_variable_that_is_missing_or_wrong_is_named() {
        for (settings, says) in [
            (&["WORLD_SIZE=2"][..], "but RANK is not"),
            (&["WORLD_SIZE=2 RANK=1 LOCAL_RANK=1"], "but MASTER_ADDR is not"),
            (&["RANK=8", TORCHRUN], "RANK is 8, but there are 8"),
            (&["WORLD_SIZE=-1", TORCHRUN], r#"WORLD_SIZE is "-1""#),
            (&["CUDNN_TRAIN_PORT=70000", TORCHRUN], r#"CUDNN_TRAIN_PORT is "70000""#),
            (&["CUDNN_TRAIN_TIMEOUT=0"], r#"CUDNN_TRAIN_TIMEOUT is "0""#),
        ] {
            let error = read_from(settings).unwrap_err().to_string();
            assert!(error.contains(says), "{error}");
        }
    }
}
