//! The time of each step of a model, beside the least that it could take.

use std::{collections::HashMap, time::Duration};

use super::executable::Executable;
use crate::{
    backend::{ExitGuard, Program, Timer, Work},
    error::Result,
    handle::Cudnn,
    ir::{
        AnyOperation, Operand, Port, Ports, Problem,
        port::{X, Y},
    },
    ops::{collective::Collective, convert::Convert, linear::Linear},
    shape::{DataType, Layout, TensorDesc, TensorType},
};

/// The side of the square matrices whose product and copy give a GPU's rates. Two copies in `f64`
/// are several times as large as any L2 cache.
const SIDE: usize = 4096;

/// One step of a [`Model`](crate::Model), as [`profile`](crate::Model::profile) reports it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct StepProfile {
    /// What it computes, with its operands' types and shapes.
    pub operation: String,
    /// The engines and the kernels that run it.
    pub kernel: String,
    /// Its time alone, on tensors of zeros. A collective or a kernel of your own is not timed.
    pub time: Option<Duration>,
    /// The longer of the times that its memory traffic and its arithmetic would take at the rates
    /// of a large copy and a large matrix product on this GPU. A step that stays within the cache
    /// can beat it.
    pub floor: Duration,
}

pub(super) fn measure(gpu: &Cudnn, executable: &Executable) -> Result<Vec<StepProfile>> {
    let mut clock = Clock { gpu, times: HashMap::new() };
    let mut profiles = Vec::new();
    for (step, work) in executable.steps() {
        let (problem, _) = step.problem(gpu.options().policy);
        let (kernel, time) = match work {
            Work::Program(program, _) => {
                let is_alone = !step.operation.is::<Collective>();
                (program.to_string(), is_alone.then(|| clock.time(&problem, program)).transpose()?)
            }
            Work::Kernel(_) => ("your kernel".into(), None),
        };
        let floor = clock.floor(&problem)?;
        profiles.push(StepProfile { operation: problem.to_string(), kernel, time, floor });
    }
    Ok(profiles)
}

/// Times each distinct problem once.
struct Clock<'a> {
    gpu: &'a Cudnn,
    times: HashMap<Problem, Duration>,
}

impl Clock<'_> {
    fn time(&mut self, problem: &Problem, program: &Program) -> Result<Duration> {
        if let Some(&time) = self.times.get(problem) {
            return Ok(time);
        }
        let _guard = ExitGuard::new();
        let queue = &mut self.gpu.side_queue()?;
        let timer = Timer::new(queue, &problem.operands)?;
        // About a millisecond of launches in each round.
        let launches = (1000.0 / timer.once(queue, program)?).clamp(1.0, 50.0) as usize;
        let time = Duration::from_secs_f32(timer.steady(queue, program, launches, 3)? * 1e-6);
        self.times.insert(problem.clone(), time);
        Ok(time)
    }

    fn floor(&mut self, problem: &Problem) -> Result<Duration> {
        let copy = Convert::new(DataType::F64, Layout::ChannelsFirst);
        let memory = self.scaled(problem, bytes, copy.into(), &[X, Y], DataType::F64)?;
        let data_type = problem.operands.values().next().map(|operand| operand.data_type);
        let data_type = data_type.filter(|data_type| data_type.is_float()).unwrap_or(DataType::F32);
        let ports = [X, Port("w"), Y];
        Ok(memory.max(self.scaled(
            problem,
            multiply_adds,
            Linear::new().into(),
            &ports,
            data_type,
        )?))
    }

    /// The time of `problem` if it did its `work` at the rate of `operation` on large matrices.
    fn scaled(
        &mut self,
        problem: &Problem,
        work: fn(&Problem) -> usize,
        operation: AnyOperation,
        ports: &[Port],
        data_type: DataType,
    ) -> Result<Duration> {
        if work(problem) == 0 {
            return Ok(Duration::ZERO);
        }
        let desc = TensorDesc::new([SIDE, SIDE], Layout::ChannelsFirst)?;
        let matrix = Operand::from(TensorType { desc, data_type });
        let operands: Ports<_> = ports.iter().map(|&port| (port, matrix)).collect();
        let large = Problem { operation, operands, policy: problem.policy };
        let time = self.time(&large, &*self.gpu.program(&self.gpu.request(large.clone()))?)?;
        Ok(time.mul_f64(work(problem) as f64 / work(&large) as f64))
    }
}

fn bytes(problem: &Problem) -> usize {
    let touched =
        |operand: &Operand| operand.desc.len().min(operand.desc.span()) * operand.data_type.bytes();
    problem.operands.values().map(touched).sum()
}

fn multiply_adds(problem: &Problem) -> usize {
    problem.operation.get().multiply_adds(&problem.operands.map(|operand| operand.desc))
}
