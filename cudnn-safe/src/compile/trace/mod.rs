//! Turns ordinary calls into a net.

mod call;
mod gradients;
mod strided;
#[cfg(test)]
mod tests;
mod translate;

use std::{error::Error as StdError, fmt, marker::PhantomData};

use self::translate::{Captured, Declaration, translate};
use super::{
    CompileOptions, Model,
    interface::{Shapes, shape_of},
    specializer::Blueprint,
};
use crate::{
    backend::{Event, Memory, Tracing},
    error::{Error, ErrorKind, Result},
    handle::Cudnn,
    ops::dropout::Generator,
    shape::{Dim, Layout, NamedSizes, Storable, TensorDesc, TensorType},
    tensor::{Tensor, TensorRef, foreign_uses},
};

/// The size of each named dimension in the first trace, which most networks can take.
const SAMPLE_SIZE: usize = 256;

/// What a traced function declares its inputs, its state and its outputs to.
pub struct Trace<'t> {
    gpu: &'t Cudnn,
    /// There are none in the first trace.
    shapes: Option<&'t Shapes<'t>>,
    sizes: NamedSizes,
    declarations: Vec<Declaration>,
    /// A trace is of one thread.
    _thread: PhantomData<*const ()>,
}

/// What a traced function may return: a [`Tensor`], which becomes the output `"output"`, or `()`.
pub trait TraceOutput: sealed::Sealed {}

mod sealed {
    pub trait Sealed {
        fn declare(self, trace: &mut super::Trace) -> crate::Result<()>;
    }
}

impl TraceOutput for () {}

impl sealed::Sealed for () {
    fn declare(self, _: &mut Trace) -> Result<()> {
        Ok(())
    }
}

impl<T: Storable> TraceOutput for Tensor<T> {}

impl<T: Storable> sealed::Sealed for Tensor<T> {
    fn declare(self, trace: &mut Trace) -> Result<()> {
        trace.output("output", self)
    }
}

impl Cudnn {
    /// Traces the calls that `function` makes on this handle, without running them, and compiles
    /// them into a [`Model`].
    ///
    /// ```no_run
    /// use cudnn_safe::{Activation, Conv, Cudnn, Layout, Pool, dims, f16};
    ///
    /// let (gpu, layout) = (Cudnn::new(0)?, Layout::ChannelsLast);
    /// let w = gpu.zeros::<f16>([64, 3, 7, 7], layout)?;
    /// let model = gpu.compile(|trace| {
    ///     let x = trace.input::<f16>("images", dims!["batch", 3, 224, 224], layout)?;
    ///     let x = Conv::new().stride(2).padding(3).forward(&gpu, &x, &w)?;
    ///     let x = Activation::Relu.forward(&gpu, &x)?;
    ///     Pool::global_average().forward(&gpu, &x)
    /// })?;
    /// let features = model.run::<f16>(&gpu, &gpu.zeros::<f16>([8, 3, 224, 224], layout)?)?;
    /// assert_eq!(features.dims(), [8, 64, 1, 1]);
    /// # Ok::<(), cudnn_safe::Error>(())
    /// ```
    ///
    /// A tensor from outside the function is a constant, with the values that it has when it is
    /// first traced. One that the function makes has no values, and any use of it outside the
    /// function, or from another thread or handle, is an error.
    ///
    /// If no input has a named dimension, `function` is called once and dropped, and with it any
    /// weights that it owns. Otherwise it is called now with 256 for each name, and again for each
    /// new set of sizes, so it may read a tensor's dimensions and branch on them. The first run also
    /// tries it at a few other sizes, to [compile ahead](CompileOptions::compile_ahead). A failure
    /// at 256 or at those is not reported, since such sizes may never come.
    ///
    /// # Errors
    /// Those of `function`. Within it, whatever a net cannot hold fails with
    /// [`Recording`](ErrorKind::Recording): downloading, waiting, borrowed memory, graphs and other
    /// models, and passing a tensor to cudarc. All calls must have this handle's options, and may
    /// write only to tensors that the function has made or [declared as state](Trace::state).
    pub fn compile<'a, R: TraceOutput, E: Into<Box<dyn StdError + Send + Sync>>>(
        &self,
        function: impl FnMut(&mut Trace) -> Result<R, E> + Send + 'a,
    ) -> Result<Model<'a>> {
        self.compile_with(&CompileOptions::new(), function)
    }

    /// As [`compile`](Self::compile), with options for the compiler.
    pub fn compile_with<'a, R: TraceOutput, E: Into<Box<dyn StdError + Send + Sync>>>(
        &self,
        options: &CompileOptions,
        mut function: impl FnMut(&mut Trace) -> Result<R, E> + Send + 'a,
    ) -> Result<Model<'a>> {
        let function =
            move |trace: &mut Trace| function(trace).map_err(Error::from_user)?.declare(trace);
        let mut tracer = Tracer { gpu: self.clone(), function, captured: Captured::default() };
        let (declarations, events) = tracer.trace(None)?;
        if !declarations.iter().any(Declaration::has_named_dim) {
            let blueprint = translate(self, &declarations, events?, &mut tracer.captured)?;
            drop(tracer);
            return Model::fixed(self, options, &blueprint);
        }
        let interface = translate(self, &declarations, Vec::new(), &mut tracer.captured)?;
        Model::variable(self, options, &interface, Box::new(move |shapes| tracer.blueprint(shapes)))
    }
}

struct Tracer<F> {
    gpu: Cudnn,
    function: F,
    captured: Captured,
}

impl<F: FnMut(&mut Trace) -> Result<()>> Tracer<F> {
    fn blueprint(&mut self, shapes: &Shapes) -> Result<Blueprint> {
        let (declarations, events) = self.trace(Some(shapes))?;
        translate(&self.gpu, &declarations, events?, &mut self.captured)
    }

    /// What the function declares, and what it does unless it fails.
    fn trace(&mut self, shapes: Option<&Shapes>) -> Result<(Vec<Declaration>, Result<Vec<Event>>)> {
        let (gpu, sizes) = (&self.gpu, NamedSizes::default());
        gpu.lock().queue.require_immediate("compiling")?;
        let (tracing, uses_before) = (Tracing::start(gpu.backend_stream())?, foreign_uses());
        let mut trace =
            Trace { gpu, shapes, sizes, declarations: Vec::new(), _thread: PhantomData };
        let mut outcome = (self.function)(&mut trace);
        if foreign_uses() != uses_before {
            // This error says more than the one that such a use leaves in the context.
            let _ = gpu.stream().context().check_err();
            let message = "a tensor was passed to cudarc while a function was traced, so that call \
                           would not be in the model\n  fix: launch through `Cudnn::kernel`";
            outcome = Err(Error::new(ErrorKind::Recording, message));
        }
        Ok((trace.declarations, outcome.map(|()| tracing.finish())))
    }
}

impl Trace<'_> {
    /// Declares an input. A run may give it in any layout, and it is traced in this one.
    ///
    /// # Errors
    /// If the run that is being compiled for lacks the input, or has it in other dimensions.
    pub fn input<T: Storable>(
        &mut self,
        name: &str,
        dims: impl Into<Vec<Dim>>,
        layout: Layout,
    ) -> Result<Tensor<T>> {
        let dims = dims.into();
        let sample = |dim: &Dim| if let Dim::Fixed(size) = dim { *size } else { SAMPLE_SIZE };
        let sizes = match self.shapes {
            Some(shapes) => shape_of(shapes, name)?.into(),
            None => Vec::from_iter(dims.iter().map(sample)),
        };
        self.sizes.match_input(name, &sizes, &dims)?;
        let is_named = dims.iter().any(|dim| dim.name().is_some());
        self.declare(TensorDesc::new(sizes, layout)?, |tensor| Declaration::Input {
            name: name.into(),
            tensor,
            is_named,
        })
    }

    /// Declares a tensor that lasts from one run to the next, and that calls may update. It has
    /// channels first, and starts as a copy of `initial`, which is from outside the function.
    ///
    /// [`Model::state`] reads it, and [`Model::run_mut`] runs a model that updates it.
    pub fn state<T: Storable>(
        &mut self,
        name: &str,
        initial: impl AsRef<TensorRef<T>>,
    ) -> Result<Tensor<T>> {
        let initial = self.gpu.backend_stream().retain(initial.as_ref().memory())?;
        self.declare(initial.desc().packed(Layout::ChannelsFirst), |tensor| Declaration::State {
            name: name.into(),
            tensor,
            initial,
        })
    }

    /// Declares a generator as [state](Self::state), which goes on from where `initial` is.
    pub fn generator(&mut self, name: &str, initial: &Generator) -> Result<Generator> {
        Ok(Generator { state: self.state(name, &initial.state)? })
    }

    /// Makes what `y` holds now an output, in its layout.
    pub fn output<T: Storable>(&mut self, name: &str, y: impl AsRef<TensorRef<T>>) -> Result<()> {
        let stream = self.gpu.backend_stream();
        stream
            .log(Event::Output { name: name.into(), tensor: stream.retain(y.as_ref().memory())? });
        Ok(())
    }

    fn declare<T: Storable>(
        &mut self,
        desc: TensorDesc,
        declaration: impl FnOnce(Memory) -> Declaration,
    ) -> Result<Tensor<T>> {
        let memory = self.gpu.allocate(TensorType { desc, data_type: T::TYPE })?;
        self.declarations.push(declaration(memory.share()));
        Ok(Tensor::new(memory))
    }
}

impl fmt::Debug for Trace<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Trace").field("shapes", &self.shapes).finish_non_exhaustive()
    }
}
