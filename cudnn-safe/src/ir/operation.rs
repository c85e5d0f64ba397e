//! The one value that eager calls, nets, the CPU reference and gradients all work from.

use std::{
    any::Any,
    fmt,
    hash::{Hash, Hasher},
    panic::RefUnwindSafe,
    sync::Arc,
};

use super::{
    AnyArray, Array, Port, Ports, Recipe, RecipeContext, Scalars, Signature,
    elementwise::{Expr, Input},
};
use crate::{
    error::{Error, ErrorKind, Result},
    shape::{Part, TensorDesc, TensorType},
};

/// A function of tensors, with its settings.
///
/// The backend trusts a recipe to stay within its operands, so only this crate may implement the
/// trait. Other crates see an [`AnyOperation`].
pub(crate) trait Operation:
    DynKey + DynClone + fmt::Debug + Send + Sync + RefUnwindSafe
{
    fn signature(&self) -> Signature;

    /// The settings, as a net prints them.
    fn attributes(&self) -> Vec<String> {
        Vec::new()
    }

    /// Checks what can be checked of the settings without any operand.
    fn validate(&self) -> Result<()> {
        Ok(())
    }

    /// Moves out the settings that are passed at each launch, and leaves zeros. What remains is
    /// the key of the plan, and all that [`recipes`](Self::recipes) sees.
    fn take_scalars(&mut self) -> Scalars {
        Scalars::default()
    }

    /// Checks the shapes of the inputs and the state, and gives those of the outputs. Only their
    /// dimensions and layouts count.
    fn output_shapes(&self, inputs: &Ports<TensorDesc>) -> Result<Ports<TensorDesc>>;

    /// The ways to run it on the GPU, in the order to try them. Some output has elements.
    fn recipes(&self, context: RecipeContext) -> Result<Vec<Recipe>>;

    /// A recipe that is too slow to be among the others, but needs no engine and no workspace.
    fn fallback(&self, _: RecipeContext) -> Result<Option<Recipe>> {
        Ok(None)
    }

    /// Whether its recipes and engines differ enough in speed for tuning to time them.
    fn is_tunable(&self) -> bool {
        false
    }

    /// Its one output, if each element of that is a function of the inputs' elements in the same
    /// place. `operands` has the output too.
    fn elementwise(&self, _operands: &Ports<TensorType>) -> Option<Expr<Input>> {
        None
    }

    /// Its one output as a view of its one input, if strides can describe that.
    fn as_view(&self, _: TensorType) -> Option<Part> {
        None
    }

    /// Where each input lies within an output like `y`, if the inputs are all that it is made of
    /// and strides can describe that.
    fn parts(&self, _: &Ports<TensorDesc>, _y: TensorDesc) -> Option<Vec<Part>> {
        None
    }

    /// Puts each shape that its settings hold through `resize`, to suit operands of other sizes. The
    /// first is the one that the others follow. `outputs` are the shapes that it has given so far.
    fn resize(&mut self, _outputs: &Ports<TensorDesc>, _resize: &mut dyn FnMut(&mut TensorDesc)) {}

    /// How many products it sums, if that and not its memory traffic can decide its time.
    fn multiply_adds(&self, _: &Ports<TensorDesc>) -> usize {
        0
    }

    /// Whether it runs code that may touch more than its operands.
    fn is_opaque(&self) -> bool {
        false
    }

    /// The outputs and the new state, on the CPU. The caller rounds them to their types.
    fn reference(
        &self,
        inputs: &Ports<&AnyArray>,
        outputs: &Ports<TensorDesc>,
    ) -> Result<Ports<AnyArray>>;

    /// Adds the nodes that give the gradients of its inputs. It may leave out any that is not
    /// [wanted](Backward::wants).
    fn gradient(&self, _: &mut Backward) -> Result<Ports<Value>> {
        let name = self.signature().name;
        Err(Error::new(ErrorKind::Unsupported, format_args!("{name} has no gradient")))
    }
}

impl dyn Operation {
    /// Checks the settings and the operands, and gives the outputs, which are packed.
    pub(crate) fn infer(&self, inputs: &Ports<TensorType>) -> Result<Ports<TensorType>> {
        self.validate()?;
        let data_types = self.signature().output_types(&inputs.map(|input| input.data_type))?;
        let shapes = self.output_shapes(&inputs.map(|input| input.desc))?;
        let output = |(port, data_type)| {
            let desc: TensorDesc = shapes[port];
            (port, TensorType { desc: desc.packed(desc.layout()), data_type })
        };
        Ok(data_types.into_iter().map(output).collect())
    }
}

/// One output of an operation's [`reference`](Operation::reference), for inputs in `f64`.
pub(crate) fn run_reference<const N: usize>(
    operation: &dyn Operation,
    inputs: [(Port, &Array); N],
    output: Port,
) -> Result<Array> {
    let inputs = Ports::from(inputs).map(|&array| AnyArray::from(array.clone()));
    let types = inputs.map(|array| TensorType { desc: array.desc(), data_type: array.data_type() });
    let shapes = operation.infer(&types)?.map(|output| output.desc);
    Ok((&operation.reference(&inputs.map(|array| array), &shapes)?[output]).into())
}

/// `Eq` and `Hash` in a form that a trait object can have.
pub(crate) trait DynKey: Any {
    fn dyn_eq(&self, other: &dyn Any) -> bool;
    fn dyn_hash(&self, state: &mut dyn Hasher);
}

impl<T: Any + Eq + Hash> DynKey for T {
    fn dyn_eq(&self, other: &dyn Any) -> bool {
        other.downcast_ref() == Some(self)
    }

    fn dyn_hash(&self, mut state: &mut dyn Hasher) {
        (self.type_id(), self).hash(&mut state);
    }
}

/// `Clone` in a form that a trait object can have.
pub(crate) trait DynClone {
    fn dyn_clone(&self) -> Box<dyn Operation>;
}

impl<T: Operation + Clone> DynClone for T {
    fn dyn_clone(&self) -> Box<dyn Operation> {
        Box::new(self.clone())
    }
}

/// An operation of any kind, as a node of a [`Net`](crate::Net) holds it.
///
/// It is made by `From`, from the descriptions that [`net`](crate::net) lists. No other crate can
/// add a kind, since an operation decides what runs on the GPU:
///
/// ```compile_fail,E0277
/// struct Mine;
/// let operation = cudnn_safe::net::AnyOperation::from(Mine);
/// ```
#[derive(Clone)]
pub struct AnyOperation(Arc<dyn Operation>);

impl AnyOperation {
    pub(crate) fn new(operation: impl Operation) -> Self {
        Self(Arc::new(operation))
    }

    /// The name that a net prints, such as `conv`.
    pub fn name(&self) -> &'static str {
        self.0.signature().name
    }

    /// The description that it was made from, if that is a `T`.
    pub fn downcast_ref<T: Any>(&self) -> Option<&T> {
        (self.get() as &dyn Any).downcast_ref()
    }

    /// The key of its plan, and the [scalars](Operation::take_scalars) of a launch.
    pub(crate) fn split_scalars(&self) -> (Self, Scalars) {
        let mut operation = self.0.dyn_clone();
        let scalars = operation.take_scalars();
        (Self(operation.into()), scalars)
    }

    /// A copy that is [resized](Operation::resize).
    pub(crate) fn resized(
        &self,
        outputs: &Ports<TensorDesc>,
        mut resize: impl FnMut(&mut TensorDesc),
    ) -> Self {
        let mut operation = self.0.dyn_clone();
        operation.resize(outputs, &mut resize);
        Self(operation.into())
    }

    pub(crate) fn is<T: Any>(&self) -> bool {
        self.downcast_ref::<T>().is_some()
    }

    pub(crate) fn get(&self) -> &dyn Operation {
        &*self.0
    }
}

impl PartialEq for AnyOperation {
    fn eq(&self, other: &Self) -> bool {
        self.get().dyn_eq(other.get())
    }
}

impl Eq for AnyOperation {}

impl Hash for AnyOperation {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.get().dyn_hash(state);
    }
}

impl fmt::Debug for AnyOperation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Lets users put these operations in a net.
macro_rules! public_operation {
    ($($operation:ty),*) => {$(
        impl From<$operation> for $crate::ir::AnyOperation {
            fn from(operation: $operation) -> Self {
                Self::new(operation)
            }
        }
    )*};
}
pub(crate) use public_operation;

/// A tensor within a [`Net`](crate::Net): an input, a constant, or what a node gives.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub struct Value {
    /// Tells the values of one net, and of the nets made from it, from all others.
    pub(super) net: u64,
    pub(super) index: usize,
}

impl Value {
    /// Its place among the values of its net, for tables about them.
    pub(crate) fn index(self) -> usize {
        self.index
    }
}

/// What a gradient needs of the net that it adds its nodes to.
pub(crate) trait NetBuilder {
    fn add_node(&mut self, operation: AnyOperation, inputs: Ports<Value>) -> Result<Ports<Value>>;

    /// It fails if the shape depends on a named dimension.
    fn tensor_type(&self, value: Value) -> Result<TensorType>;
}

/// A node whose gradient is being written.
pub(crate) struct Backward<'a> {
    pub(crate) net: &'a mut dyn NetBuilder,
    pub(crate) inputs: &'a Ports<Value>,
    pub(crate) outputs: &'a Ports<Value>,
    /// The gradient of the node's first output, which is zeros if only others have one.
    pub(crate) dy: Value,
    /// Those of its other [differentiable](super::PortRule::differentiable) outputs that have one.
    pub(crate) other_gradients: Ports<Value>,
    pub(crate) wanted: &'a [Port],
}

impl Backward<'_> {
    pub(crate) fn wants(&self, input: Port) -> bool {
        self.wanted.contains(&input)
    }

    pub(crate) fn input_desc(&self, port: Port) -> Result<TensorDesc> {
        Ok(self.net.tensor_type(self.inputs[port])?.desc)
    }

    /// Adds a node, and returns its outputs.
    pub(crate) fn add(
        &mut self,
        operation: impl Operation,
        inputs: impl Into<Ports<Value>>,
    ) -> Result<Ports<Value>> {
        self.net.add_node(AnyOperation::new(operation), inputs.into())
    }
}
