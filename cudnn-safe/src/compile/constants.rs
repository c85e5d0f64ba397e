//! The values of a model that depend on constants alone. Each is worked out once, on the GPU, and is
//! shared by the nets for all of the model's shapes, on all handles.

use std::{
    collections::HashMap,
    mem,
    sync::{Arc, OnceLock, Weak},
};

use super::{analysis::find_constants, run::Eager};
use crate::{
    error::Result,
    handle::Cudnn,
    ir::{
        AnyArray, AnyOperation, ArrayIdentity, Executor, Net, NetBuilder, Node, Origin, Port,
        Ports, Value,
    },
    shape::{Number, TensorType},
    tensor::AnyTensor,
};

/// An array of up to so many elements is also known by them, since the passes make it anew for each net.
const SMALL: usize = 1 << 16;

#[derive(Default)]
pub(super) struct Constants {
    known: HashMap<Key, Weak<Constant>>,
    count: u64,
}

/// What a constant is made of.
#[derive(Eq, Hash, PartialEq)]
enum Key {
    Elements(TensorType, Vec<u64>),
    Array(TensorType, ArrayIdentity),
    Output(TensorType, AnyOperation, Ports<u64>, Port),
}

struct Constant {
    id: u64,
    /// It is kept only if some step reads it.
    tensor: OnceLock<AnyTensor>,
}

/// The constants of one net. They stay known while this lives.
pub(super) struct NetConstants {
    by_value: HashMap<Value, Arc<Constant>>,
    /// The GPU memory that they added to that of the model's first net.
    pub(super) extra_bytes: usize,
}

impl NetConstants {
    /// One of those that were asked for.
    pub(super) fn get(&self, value: Value) -> &AnyTensor {
        self.by_value[&value]
            .tensor
            .get()
            .expect("the steps read only the constants that they asked for")
    }
}

impl Constants {
    /// Works out those of `wanted` that no other net has, each as its packed type in `net`.
    pub(super) fn load(
        &mut self,
        gpu: &Cudnn,
        net: &Net,
        wanted: &[Value],
    ) -> Result<NetConstants> {
        self.forget_unused();
        let is_first = self.known.is_empty();
        let constants = self.identify(net)?;
        let is_loaded = |value: Value| constants[&value].tensor.get().is_some();
        let order = dependencies_first(net, wanted, is_loaded);
        let mut uses = HashMap::<_, usize>::new();
        let read = order.iter().flat_map(|&value| sources(net, value));
        read.chain(wanted.iter().copied()).for_each(|value| *uses.entry(value).or_default() += 1);

        let executor = Eager { gpu, destinations: HashMap::new() };
        let mut tensors = HashMap::<Value, AnyTensor>::new();
        for value in order {
            let tensor = match Definition::of(net, value) {
                Definition::Array(array) => executor.constant(array)?,
                Definition::Output(node, port) => {
                    let tensor =
                        |input| constants[input].tensor.get().unwrap_or_else(|| &tensors[input]);
                    let types = node.outputs.0.try_map(|&output| net.tensor_type(output))?;
                    executor.run(node, &node.inputs.map(tensor), &types)?[port].clone()
                }
            };
            tensors.insert(value, tensor);
            for source in sources(net, value) {
                if *uses.entry(source).and_modify(|uses| *uses -= 1).or_default() == 0 {
                    tensors.remove(&source);
                }
            }
        }
        let mut bytes = 0;
        for (value, tensor) in tensors {
            let frozen = AnyTensor(Arc::new(tensor.0.frozen()?));
            bytes += constants[&value].tensor.get_or_init(|| frozen).0.operand().bytes();
        }
        Ok(NetConstants { by_value: constants, extra_bytes: if is_first { 0 } else { bytes } })
    }

    /// Drops the keys of nets and of arrays that are gone.
    fn forget_unused(&mut self) {
        self.known.retain(|key, constant| {
            constant.strong_count() > 0 && !matches!(key, Key::Array(_, array) if !array.is_alive())
        });
    }

    fn identify(&mut self, net: &Net) -> Result<HashMap<Value, Arc<Constant>>> {
        let (is_constant, mut constants) =
            (find_constants(net), HashMap::<_, Arc<Constant>>::new());
        for (value, _) in net.origins().filter(|(value, _)| is_constant[value.index()]) {
            let tensor = net.tensor_type(value)?;
            let constant = match Definition::of(net, value) {
                Definition::Array(array) => self.of_array(tensor, array),
                Definition::Output(node, port) => {
                    let inputs = node.inputs.map(|input| constants[input].id);
                    self.known_or(
                        Key::Output(tensor, node.operation.clone(), inputs, port),
                        Self::next,
                    )
                }
            };
            constants.insert(value, constant);
        }
        Ok(constants)
    }

    fn of_array(&mut self, tensor: TensorType, array: &AnyArray) -> Arc<Constant> {
        let bits = |index| match array.number(index) {
            Number::Float(float) => float.to_bits(),
            Number::Integer(integer) => integer.cast_unsigned(),
        };
        self.known_or(Key::Array(tensor, array.identity()), |this| match tensor.desc.len() {
            len @ ..=SMALL => {
                this.known_or(Key::Elements(tensor, (0..len).map(bits).collect()), Self::next)
            }
            _ => this.next(),
        })
    }

    fn known_or(
        &mut self,
        key: Key,
        new: impl FnOnce(&mut Self) -> Arc<Constant>,
    ) -> Arc<Constant> {
        self.known.get(&key).and_then(Weak::upgrade).unwrap_or_else(|| {
            let constant = new(self);
            self.known.insert(key, Arc::downgrade(&constant));
            constant
        })
    }

    fn next(&mut self) -> Arc<Constant> {
        self.count += 1;
        Arc::new(Constant { id: self.count, tensor: OnceLock::new() })
    }
}

/// The values that `wanted` need and that are not loaded. Each comes as soon as it can, so that few
/// are alive at once.
fn dependencies_first(
    net: &Net,
    wanted: &[Value],
    is_loaded: impl Fn(Value) -> bool,
) -> Vec<Value> {
    let (mut order, mut is_seen) = (Vec::new(), vec![false; net.origins().len()]);
    let mut pending: Vec<_> = wanted.iter().rev().map(|&value| (value, false)).collect();
    while let Some((value, is_ready)) = pending.pop() {
        if is_ready {
            order.push(value);
        } else if !is_loaded(value) && !mem::replace(&mut is_seen[value.index()], true) {
            pending.push((value, true));
            pending.extend(sources(net, value).map(|source| (source, false)));
        }
    }
    order
}

/// Where a constant comes from.
enum Definition<'a> {
    Array(&'a AnyArray),
    Output(&'a Node, Port),
}

impl<'a> Definition<'a> {
    fn of(net: &'a Net, constant: Value) -> Self {
        match net.origin(constant) {
            Origin::Constant(array) => Self::Array(array),
            &Origin::Node(node) => {
                let node = &net.nodes()[node];
                let position = constant.index() - node.outputs.first().index();
                Self::Output(node, node.outputs.0.as_slice()[position].0)
            }
            Origin::Input { .. } | Origin::State { .. } => {
                unreachable!("no constant depends on it")
            }
        }
    }
}

/// The inputs of the node that gives `constant`.
fn sources(net: &Net, constant: Value) -> impl Iterator<Item = Value> {
    let inputs = match Definition::of(net, constant) {
        Definition::Array(_) => &[],
        Definition::Output(node, _) => node.inputs.as_slice(),
    };
    inputs.iter().map(|&(_, input)| input)
}
