//! A loaded model, and the ways to make a net of it.

use std::{
    collections::{BTreeMap, HashSet},
    fmt,
    path::Path,
    sync::Arc,
};

use cudnn_safe::{AnyArray, CompileOptions, Cudnn, DataType, Dim, Element, Model, Net};

use crate::{
    dot,
    error::{Error, Result, Unsupported, ensure, invalid},
    format::{self, Document, Slot, TensorInfo},
    import::{self, Request, Survey},
};

type Inputs<'a> = Vec<(&'a TensorInfo, Slot)>;

/// Reads and checks the model at `path`, with its external data.
///
/// # Errors
/// If the file cannot be read, is damaged, has a cycle, or names data outside its own folder. Nodes
/// that cannot run are no error yet: see [`OnnxFile::unsupported`].
pub fn load(path: impl AsRef<Path>) -> Result<OnnxFile> {
    let path = path.as_ref();
    format::read(path).map(OnnxFile::new).map_err(|error| error.during(format_args!("{path:?}")))
}

/// A checked ONNX model, which gives a [`Net`] for each set of input shapes.
///
/// Its weights exist once among all of those nets. Clones are cheap, and share them too.
#[derive(Clone)]
pub struct OnnxFile {
    document: Arc<Document>,
    half: Option<DataType>,
    bound: Vec<(Slot, AnyArray)>,
    takes_weights: bool,
}

impl OnnxFile {
    /// As [`load`], from a model in memory, which can have no external data.
    pub fn from_bytes(bytes: impl Into<Vec<u8>>) -> Result<Self> {
        format::from_bytes(bytes.into()).map(Self::new)
    }

    fn new(document: Document) -> Self {
        Self { document: Arc::new(document), half: None, bound: Vec::new(), takes_weights: false }
    }

    /// With [`f16`](struct@cudnn_safe::f16) or [`bf16`](cudnn_safe::bf16), has the nets compute in
    /// that type what the file computes in `f32`. Any other type leaves the file's own.
    ///
    /// Inputs and outputs keep their types. What might overflow stays in `f32` until a norm, a
    /// softmax or a matrix product: powers, exponentials, sums, and whatever meets a very large or
    /// small constant, such as an attention mask.
    #[must_use]
    pub fn precision<T: Element>(self) -> Self {
        let half = Some(DataType::of::<T>()).filter(|data_type| data_type.bytes() == 2);
        Self { half, ..self }
    }

    /// Makes the input `name` a constant, which the nets then no longer take. An input that
    /// [decides shapes](Self::shape_inputs) needs this.
    ///
    /// # Errors
    /// If there is no such input, or `value` does not have its type and shape.
    pub fn with_constant(mut self, name: &str, value: AnyArray) -> Result<Self> {
        let found = self.free_inputs().into_iter().find(|(input, _)| input.name() == name);
        let (input, slot) = found.ok_or_else(|| invalid!("there is no input {name:?}"))?;
        let given = value.data_type();
        ensure!(input.data_type() == Some(given), "the input {input} cannot be {given}");
        import::require_fit(input, value.dims())?;
        self.bound.push((slot, value));
        Ok(self)
    }

    /// The initializers that training may change, by name: the floating-point ones but for scalars,
    /// settings and a batch norm's running statistics.
    pub fn weights(&self) -> Vec<(&str, &AnyArray)> {
        let named = |(slot, array): (Slot, _)| (&*self.document.values[slot].name, array);
        import::weights(&self.document).into_iter().map(named).collect()
    }

    /// Has the nets take each of the [weights](Self::weights) as a further input, in the
    /// [precision](Self::precision) that they compute in, so that they can be trained.
    #[must_use]
    pub fn with_weights_as_inputs(self) -> Self {
        Self { takes_weights: true, ..self }
    }

    /// A model that runs on `gpu`. It is compiled for each set of input shapes on first use.
    ///
    /// # Errors
    /// If some nodes cannot run, the error [lists them](Error::unsupported), before any work on the
    /// GPU. What fails only at some shapes is an error of the run that has them.
    pub fn compile(&self, gpu: &Cudnn) -> Result<Model<'static>> {
        self.compile_with(gpu, &CompileOptions::new())
    }

    /// As [`compile`](Self::compile), with other settings.
    pub fn compile_with(&self, gpu: &Cudnn, options: &CompileOptions) -> Result<Model<'static>> {
        self.require_importable()?;
        ensure!(!self.takes_weights, "the weights are inputs\n  fix: compile one of its nets");
        let (file, names) = (self.clone(), self.inputs().into_iter().map(TensorInfo::name));
        let options =
            if self.has_fixed_shapes() { &options.clone().compile_ahead(false) } else { options };
        Ok(Model::from_fn(gpu, options, names, move |shapes| {
            file.net_for_shapes(shapes.iter().copied())
        })?)
    }

    /// Whether the file gives a size for every dimension of every input.
    #[doc(hidden)]
    pub fn has_fixed_shapes(&self) -> bool {
        let is_fixed = |dim: &_| matches!(dim, Some(Dim::Fixed(_)));
        self.inputs().iter().all(|input| input.dims().is_some_and(|dims| dims.iter().all(is_fixed)))
    }

    /// The net for these sizes of the inputs' named dimensions. Its shapes are all fixed.
    ///
    /// # Errors
    /// If a size is missing or unknown, or the nodes do not fit together at these sizes. If some
    /// cannot run, the error [lists them all](Error::unsupported).
    pub fn net<'a>(&self, sizes: impl IntoIterator<Item = (&'a str, usize)>) -> Result<Net> {
        self.import(import::from_named_sizes(&self.inputs(), sizes.into_iter().collect()))
    }

    /// As [`net`](Self::net), from whole shapes by the inputs' names, which unnamed dimensions need.
    /// An input may be left out if each of its dimensions is fixed, or named in one that is given.
    pub fn net_for_shapes<'a>(
        &self,
        shapes: impl IntoIterator<Item = (&'a str, impl AsRef<[usize]>)>,
    ) -> Result<Net> {
        self.import(self.input_shapes(shapes))
    }

    /// The shape of each of the [inputs](Self::inputs), from those of some, as
    /// [`net_for_shapes`](Self::net_for_shapes) takes them.
    #[doc(hidden)]
    pub fn input_shapes<'a>(
        &self,
        shapes: impl IntoIterator<Item = (&'a str, impl AsRef<[usize]>)>,
    ) -> Result<Vec<Vec<usize>>> {
        let shapes = shapes.into_iter().map(|(name, shape)| (name, shape.as_ref().to_vec()));
        import::from_shapes(&self.inputs(), shapes.collect())
    }

    /// The inputs that a net takes.
    pub fn inputs(&self) -> Vec<&TensorInfo> {
        self.free_inputs().into_iter().map(|(input, _)| input).collect()
    }

    /// Those of the [inputs](Self::inputs) that hold a few numbers which decide a shape or a setting,
    /// as the second input of `Reshape` does. Each must be [made a constant](Self::with_constant).
    pub fn shape_inputs(&self) -> Vec<&TensorInfo> {
        self.settings_and_data().0.into_iter().map(|(input, _)| input).collect()
    }

    /// The outputs that a net gives.
    pub fn outputs(&self) -> Vec<&TensorInfo> {
        self.document.outputs.iter().collect()
    }

    /// The version of ONNX's own operators that the file uses, or 0 if it uses none.
    pub fn opset(&self) -> i64 {
        self.document.opset
    }

    /// The name and the version of the tool that wrote the file.
    pub fn producer(&self) -> &str {
        &self.document.producer
    }

    /// How many nodes each operator has, once functions are inlined and unused nodes dropped.
    pub fn operators(&self) -> BTreeMap<&str, usize> {
        let mut counts = BTreeMap::new();
        self.document.graph.walk(&mut |node| *counts.entry(&*node.operator).or_default() += 1);
        counts
    }

    /// The nodes that cannot run at any sizes. One in a branch of an `If` matters only where that
    /// branch is taken. Making a net can find a few more, which pass a limit at its sizes.
    pub fn unsupported(&self) -> Vec<Unsupported> {
        self.survey().unsupported()
    }

    /// Fails if a node outside the branches of an `If` is [unsupported](Self::unsupported).
    #[doc(hidden)]
    pub fn require_supported(&self) -> Result<()> {
        let survey = self.survey();
        match self.document.graph.nodes.iter().any(|node| survey.reason(node).is_some()) {
            true => Err(Error::listing(survey.unsupported())),
            false => Ok(()),
        }
    }

    /// The file's graph in Graphviz's DOT language, with the unsupported nodes in red.
    pub fn to_dot(&self) -> String {
        dot::draw(&self.document, &self.survey())
    }

    fn survey(&self) -> Survey<'_> {
        Survey::new(&self.document, &self.settings_and_data().1)
    }

    fn settings_and_data(&self) -> (Inputs<'_>, Inputs<'_>) {
        let decides = import::shape_deciding(&self.document);
        let inputs = self.free_inputs().into_iter();
        inputs.partition(|&(input, slot)| decides[slot] && import::could_be_a_setting(input))
    }

    /// Fails for what no shapes can cure.
    fn require_importable(&self) -> Result<()> {
        self.require_supported()?;
        self.shape_inputs().first().map_or(Ok(()), |input| {
            Err(invalid!("the input {input} decides shapes\n  fix: `OnnxFile::with_constant`"))
        })
    }

    fn free_inputs(&self) -> Inputs<'_> {
        let bound: HashSet<_> = self.bound.iter().map(|(slot, _)| slot).collect();
        let inputs = self.document.inputs.iter().filter(|(_, slot)| !bound.contains(slot));
        inputs.map(|(input, slot)| (input, *slot)).collect()
    }

    fn import(&self, shapes: Result<Vec<Vec<usize>>>) -> Result<Net> {
        // Nobody should have to find the right sizes only to learn that the model cannot run.
        if shapes.is_err() || !self.shape_inputs().is_empty() {
            self.require_importable()?;
        }
        import::import(Request {
            document: &self.document,
            half: self.half,
            bound: &self.bound,
            inputs: self.free_inputs(),
            shapes: shapes?,
            weights: if self.takes_weights { import::weights(&self.document) } else { Vec::new() },
        })
    }
}

impl fmt::Debug for OnnxFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut file = f.debug_struct("OnnxFile");
        file.field("inputs", &self.inputs()).field("outputs", &self.outputs());
        file.finish_non_exhaustive()
    }
}
