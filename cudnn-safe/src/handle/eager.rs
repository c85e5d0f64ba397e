//! Runs an operation now, or adds it to the graph or the trace that is being made.

use std::{fmt, sync::Arc};

use super::Cudnn;
use crate::{
    backend::{Event, Memory, Program, Queue},
    error::{ErrorKind, Result, ensure},
    ir::{AnyOperation, Operand, Operation, Port, Ports, Problem, Scalars},
    plan::Request,
    shape::{Storable, TensorType},
    tensor::Tensor,
};

/// The new tensors that an operation has written.
pub(crate) struct Results(Ports<Memory>);

impl Results {
    pub(crate) fn take<T: Storable>(&mut self, port: Port) -> Tensor<T> {
        Tensor::new(self.take_any(port))
    }

    pub(crate) fn take_any(&mut self, port: Port) -> Memory {
        self.0.remove(port).unwrap_or_else(|| panic!("there is no output `{port:?}`"))
    }
}

impl Cudnn {
    /// Memory for a packed tensor. Its elements must all be written before a user sees it.
    pub(crate) fn allocate(&self, tensor: TensorType) -> Result<Memory> {
        self.lock().queue.allocate(tensor)
    }

    /// Runs `operation` on its inputs and its state, into new tensors.
    pub(crate) fn call<'a>(
        &self,
        operation: impl Operation,
        inputs: impl Into<Ports<&'a Memory>>,
    ) -> Result<Results> {
        let inputs = inputs.into();
        let outputs = self.allocate_outputs(&operation, &inputs)?;
        let operands: Ports<_> = inputs.into_iter().chain(outputs.map(|output| output)).collect();
        self.run(operation, operands.as_slice())?;
        Ok(Results(outputs))
    }

    /// Runs `operation` on all its operands, the outputs among them.
    pub(crate) fn run(
        &self,
        operation: impl Operation,
        operands: &[(Port, &Memory)],
    ) -> Result<()> {
        if self.backend_stream().is_tracing() {
            return self.trace(AnyOperation::new(operation), operands);
        }
        let (problem, scalars) = self.problem(operation, describe(operands))?;
        self.run_problem(problem, operands, &scalars)
    }

    /// As [`run`](Self::run), for a node of a net, which has been validated.
    pub(crate) fn run_any(
        &self,
        operation: &AnyOperation,
        operands: &[(Port, &Memory)],
    ) -> Result<()> {
        if self.backend_stream().is_tracing() {
            return self.trace(operation.clone(), operands);
        }
        let ((operation, scalars), policy) = (operation.split_scalars(), self.options().policy);
        let problem = Problem { operation, operands: describe(operands), policy };
        self.run_problem(problem, operands, &scalars)
    }

    /// The program for a problem, from the cache if it is there.
    pub(crate) fn program(&self, request: &Request) -> Result<Arc<Program>> {
        let queue = || {
            let workspace = self.lock().queue.next_workspace();
            Queue::new(self.backend_stream(), workspace)
        };
        self.planner.program(request, &queue)
    }

    pub(crate) fn request(&self, problem: Problem) -> Request {
        Request { problem, folder: self.options().cache.clone() }
    }

    /// Plans `operation` for operands like these.
    pub(crate) fn prepare(
        &self,
        operation: impl Operation + Clone,
        operands: Ports<Operand>,
    ) -> Result<Prepared> {
        let whole = AnyOperation::new(operation.clone());
        let (problem, scalars) = self.problem(operation, operands)?;
        let request = self.request(problem);
        let program = self.program(&request)?;
        Ok(Prepared {
            program,
            operation: whole,
            problem: request.problem,
            scalars,
            gpu: self.clone(),
        })
    }

    /// Checks a call as running it would, and adds it to this thread's trace.
    fn trace(&self, operation: AnyOperation, operands: &[(Port, &Memory)]) -> Result<()> {
        let (stream, policy) = (self.backend_stream(), self.options().policy);
        let problem = Problem { operation, operands: describe(operands), policy };
        problem.check()?;
        let retained = operands.iter().map(|&(port, memory)| Ok((port, stream.retain(memory)?)));
        let operands = retained.collect::<Result<_>>().map_err(|error| error.during(&problem))?;
        stream.log(Event::Run { operation: problem.operation, operands, policy });
        Ok(())
    }

    fn allocate_outputs(
        &self,
        operation: &dyn Operation,
        inputs: &Ports<&Memory>,
    ) -> Result<Ports<Memory>> {
        let outputs = operation.infer(&inputs.map(|input| input.operand().tensor_type()))?;
        outputs.into_iter().map(|(port, output)| Ok((port, self.allocate(output)?))).collect()
    }

    fn problem(
        &self,
        mut operation: impl Operation,
        operands: Ports<Operand>,
    ) -> Result<(Problem, Scalars)> {
        // The planner checks the rest once for each plan, but never sees the scalars.
        operation.validate()?;
        let (scalars, policy) = (operation.take_scalars(), self.options().policy);
        Ok((Problem { operation: AnyOperation::new(operation), operands, policy }, scalars))
    }

    fn run_problem(
        &self,
        problem: Problem,
        operands: &[(Port, &Memory)],
        scalars: &Scalars,
    ) -> Result<()> {
        let request = self.request(problem);
        let attempt = || {
            let program = self.program(&request)?;
            let launched = self.lock().queue.launch(&program, operands, scalars);
            launched.map_err(|error| error.during(&request.problem))
        };
        match attempt() {
            // The workspace could not grow again. Planning anew finds an engine that needs less.
            Err(error)
                if error.kind() == ErrorKind::OutOfMemory && self.planner.forget(&request) =>
            {
                attempt()
            }
            outcome => outcome,
        }
    }
}

fn describe(operands: &[(Port, &Memory)]) -> Ports<Operand> {
    operands.iter().map(|&(port, memory)| (port, memory.operand())).collect()
}

/// An operation with its program at hand, which runs with no allocation and no lookup.
pub(crate) struct Prepared {
    program: Arc<Program>,
    /// With its scalars, for a trace.
    operation: AnyOperation,
    problem: Problem,
    scalars: Scalars,
    gpu: Cudnn,
}

impl Prepared {
    /// Operands that differ from the planned ones only in layout or alignment go to the planner.
    pub(crate) fn run(&self, operands: &[(Port, &Memory)]) -> Result<()> {
        let Self { program, operation, problem, scalars, gpu } = self;
        let is_tracing = gpu.backend_stream().is_tracing();
        if !is_tracing && program.accepts(operands) {
            match gpu.lock().queue.launch(program, operands, scalars) {
                Err(error) if error.kind() == ErrorKind::OutOfMemory => {}
                outcome => return outcome.map_err(|error| error.during(problem)),
            }
        }
        let given = describe(operands);
        let [planned_dims, given_dims] =
            [&problem.operands, &given].map(|operands| operands.map(|operand| operand.desc.dims()));
        ensure!(
            planned_dims == given_dims,
            "the plan is for the tensors {:?}, but was given {:?}",
            planned_dims.as_slice(),
            given_dims.as_slice()
        );
        if is_tracing {
            return gpu.trace(operation.clone(), operands);
        }
        gpu.run_problem(Problem { operands: given, ..problem.clone() }, operands, scalars)
    }
}

/// The steps that were chosen, and their workspace.
impl fmt::Display for Prepared {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.program.fmt(f)
    }
}
