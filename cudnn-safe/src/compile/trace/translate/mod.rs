//! From the calls of a trace, which read and overwrite memory, to a net of values.

mod nets;

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use super::strided::Contents;
use crate::{
    backend::{Event, Memory, TracedKernel},
    compile::{interface::Named, specializer::Blueprint},
    error::{Result, ensure, invalid},
    handle::Cudnn,
    ir::{Access, AnyArray, AnyOperation, Net, NetBuilder, Operand, Ports, Value},
    ops::{
        assign::Assign,
        convert::Convert,
        fill::Fill,
        gather::Scatter,
        user_kernel::{KernelBuffer, KernelNode},
    },
    shape::{Dim, Layout, Part, TensorType},
    tensor::AnyTensor,
};

/// Each `tensor` is the whole of a traced one.
pub(super) enum Declaration {
    Input { name: String, tensor: Memory, is_named: bool },
    State { name: String, tensor: Memory, initial: Memory },
}

impl Declaration {
    pub(super) fn has_named_dim(&self) -> bool {
        matches!(self, Self::Input { is_named: true, .. })
    }
}

/// The values of the real tensors that a function has used, so that each of its nets has the same
/// arrays. The tensors are kept too, lest another take the address.
#[derive(Default)]
pub(super) struct Captured(HashMap<Block, (AnyArray, Memory)>);

/// The memory that a tensor is a view of.
#[derive(Clone, Copy, Eq, Hash, PartialEq)]
enum Block {
    Traced(usize),
    Real(u64, Operand),
}

impl Block {
    fn of(tensor: &Memory) -> (Self, Part) {
        match tensor.symbol() {
            Some((symbol, first)) => (Self::Traced(symbol.index), (*tensor.desc(), first)),
            None => (Self::Real(tensor.address(), tensor.operand()), (*tensor.desc(), 0)),
        }
    }
}

pub(super) fn translate(
    gpu: &Cudnn,
    declarations: &[Declaration],
    events: Vec<Event>,
    captured: &mut Captured,
) -> Result<Blueprint> {
    let (net, blocks, state) = (Net::new(), HashMap::new(), HashSet::new());
    let mut translator = Translator { gpu, captured, net, blocks, state };
    let mut state = Named::new();
    for declaration in declarations {
        state.extend(translator.declare(declaration)?);
    }
    events.into_iter().try_for_each(|event| translator.visit(event))?;
    Ok(Blueprint { net: translator.net, state })
}

struct Translator<'a> {
    gpu: &'a Cudnn,
    captured: &'a mut Captured,
    net: Net,
    /// What each holds by now.
    blocks: HashMap<Block, Contents>,
    state: HashSet<Block>,
}

impl Translator<'_> {
    /// Gives what state starts as.
    fn declare(&mut self, declaration: &Declaration) -> Result<Option<(String, AnyArray)>> {
        let (Declaration::Input { tensor, .. } | Declaration::State { tensor, .. }) = declaration;
        let (TensorType { desc, data_type }, (block, _)) =
            (tensor.operand().tensor_type(), Block::of(tensor));
        let (value, start) = match declaration {
            Declaration::Input { name, .. } => {
                let dims = Vec::from_iter(desc.dims().iter().copied().map(Dim::Fixed));
                (self.net.input(name, data_type, dims, desc.layout())?, None)
            }
            Declaration::State { name, initial, .. } => {
                self.state.insert(block);
                let start = AnyArray::download(self.gpu, &AnyTensor(Arc::new(initial.share())))
                    .map_err(|error| error.during(format_args!("the state {name:?}")))?;
                (self.net.state(name, data_type, desc.dims())?, Some((name.clone(), start)))
            }
        };
        self.blocks.insert(block, Contents { value, desc });
        Ok(start)
    }

    fn visit(&mut self, event: Event) -> Result<()> {
        match event {
            Event::Run { operation, operands, policy } => {
                ensure!(
                    policy == self.gpu.options().policy,
                    "a traced call of {} has other options than the handle that compiles it\n  fix: \
                     give that handle the options",
                    operation.name()
                );
                self.run(operation, &operands)
            }
            Event::Upload { values, tensor } => {
                let value = self.net.constant(values);
                self.write(&tensor, value)
            }
            Event::Kernel { kernel, tensors } => self.kernel(kernel, &tensors),
            Event::Call { net, inputs, outputs } => self.call(&net, &inputs, &outputs),
            Event::Gradients { loss, tensors, gradients } => {
                self.gradients(&loss, &tensors, &gradients)
            }
            Event::Output { name, tensor } => {
                let copy = Convert::new(tensor.operand().data_type, tensor.desc().layout());
                let value = self.read(&tensor)?;
                let value = self.net.apply(copy, [("x", value)])?;
                self.net.output(&name, value)
            }
        }
    }

    fn run(&mut self, operation: AnyOperation, operands: &Ports<Memory>) -> Result<()> {
        let operation = match operation.downcast_ref::<Scatter>() {
            Some(scatter) => scatter.out_of_place().into(),
            None => operation,
        };
        let signature = operation.get().signature();
        let mut inputs = Ports::default();
        for &(port, ref tensor) in operands.iter() {
            let (block, (view, _)) = Block::of(tensor);
            let is_state = self.state.contains(&block) && view.lies_like(&self.blocks[&block].desc);
            match signature.rule(port).access {
                Access::State if !is_state => {
                    return Err(invalid!(
                        "{} updates its `{port:?}`, which must be state\n  fix: `Trace::state` or \
                         `Trace::generator`",
                        signature.description
                    ));
                }
                Access::Input | Access::State => inputs.extend([(port, self.read(tensor)?)]),
                Access::Output => {}
            }
        }
        for (port, value) in self.net.add_node(operation, inputs)? {
            let (block, (desc, _)) = Block::of(&operands[port]);
            match signature.rule(port).access {
                Access::State => _ = self.blocks.insert(block, Contents { value, desc }),
                _ => self.write(&operands[port], value)?,
            }
        }
        Ok(())
    }

    fn kernel(&mut self, kernel: Arc<TracedKernel>, tensors: &[Memory]) -> Result<()> {
        // One tensor of each block, and whether any of that block is written.
        let (mut blocks, mut arguments) = (Vec::<(&Memory, bool)>::new(), Vec::new());
        for (tensor, is_written) in tensors.iter().zip(kernel.writes()) {
            let (block, part) = Block::of(tensor);
            let known = blocks.iter().position(|(other, _)| Block::of(other).0 == block);
            let index = known.unwrap_or(blocks.len());
            blocks.extend(known.is_none().then_some((tensor, false)));
            blocks[index].1 |= is_written;
            arguments.push((index, part));
        }
        let (mut buffers, mut inputs) = (Vec::new(), Ports::default());
        for (index, &(tensor, is_written)) in blocks.iter().enumerate() {
            let buffer = KernelBuffer::new(index, tensor.operand().data_type, is_written);
            inputs.extend([(buffer.input, self.contents(tensor)?.in_memory_order(&mut self.net)?)]);
            buffers.push(buffer);
        }
        let node = KernelNode { kernel, buffers: buffers.clone(), arguments };
        let outputs = self.net.add_node(AnyOperation::new(node), inputs)?;
        for (buffer, (tensor, _)) in buffers.iter().zip(blocks) {
            if let Some(port) = buffer.output {
                let desc = self.net.tensor_type(outputs[port])?.desc.packed(Layout::ChannelsFirst);
                self.set(tensor, Contents { value: outputs[port], desc })?;
            }
        }
        Ok(())
    }

    fn read(&mut self, tensor: &Memory) -> Result<Value> {
        self.contents(tensor)?.read(&mut self.net, Block::of(tensor).1)
    }

    fn write(&mut self, tensor: &Memory, value: Value) -> Result<()> {
        let (_, part @ (desc, _)) = Block::of(tensor);
        let contents = match tensor.symbol() {
            Some((symbol, _)) if desc.len() < symbol.tensor.desc.len() => {
                self.contents(tensor)?.write(&mut self.net, part, value)?
            }
            _ => Contents { value, desc },
        };
        self.set(tensor, contents)
    }

    /// Replaces all that the block of `tensor` holds.
    fn set(&mut self, tensor: &Memory, mut contents: Contents) -> Result<()> {
        let (block, _) = Block::of(tensor);
        ensure!(
            matches!(block, Block::Traced(_)),
            "the traced function writes to {}, which is from outside it and so a constant\n  fix: \
             declare it with `Trace::state`",
            tensor.operand()
        );
        if self.state.contains(&block) {
            let Contents { value: state, desc } = self.blocks[&block];
            let x = contents.read(&mut self.net, (desc, 0))?;
            let value = if x == state {
                x
            } else {
                self.net.apply(Assign, [("x", x), ("state", state)])?
            };
            contents = Contents { value, desc };
        }
        self.blocks.insert(block, contents);
        Ok(())
    }

    /// What the block of `tensor` holds.
    fn contents(&mut self, tensor: &Memory) -> Result<Contents> {
        let (block, _) = Block::of(tensor);
        if let Some(&contents) = self.blocks.get(&block) {
            return Ok(contents);
        }
        let value = match tensor.symbol() {
            // Only a call that failed leaves one unwritten.
            Some((symbol, _)) => {
                let TensorType { desc, data_type } = symbol.tensor;
                self.net.apply(Fill::new(desc, data_type, 0.0), [])?
            }
            None => {
                let array = self.capture(block, tensor)?;
                self.net.constant(array)
            }
        };
        let contents = Contents { value, desc: self.net.tensor_type(value)?.desc };
        self.blocks.insert(block, contents);
        Ok(contents)
    }

    /// The memory that a real tensor spans, in the order in which it lies.
    fn capture(&mut self, block: Block, tensor: &Memory) -> Result<AnyArray> {
        if let Some((array, _)) = self.captured.0.get(&block) {
            return Ok(array.clone());
        }
        let desc = tensor.desc();
        let memory = match desc.is_dense() {
            true => {
                tensor.part((desc.permute(desc.memory_order())?.packed(Layout::ChannelsFirst), 0))
            }
            false => tensor.flat_slice(0..desc.span())?,
        };
        let array = AnyArray::download(self.gpu, &AnyTensor(Arc::new(memory)))?;
        self.captured.0.insert(block, (array.clone(), tensor.share()));
        Ok(array)
    }
}
