//! Runs a net on memory that it only borrows.

use std::{collections::BTreeMap, sync::Arc};

use super::run::Eager;
use crate::{
    error::{Result, ensure, invalid},
    handle::Cudnn,
    ir::{Net, by_name},
    tensor::{AnyTensorView, AnyTensorViewMut},
};

impl Net {
    /// As [`run`](Self::run), from views and into views, such as those of another library's
    /// tensors. A node writes its output there directly. The outputs and the state that are not
    /// named are dropped.
    ///
    /// ```no_run
    /// use cudnn_safe::{Activation, Cudnn, DataType, Layout, Net, TensorDesc, dims};
    ///
    /// let mut net = Net::new();
    /// let x = net.input("x", DataType::F32, dims![2], Layout::ChannelsFirst)?;
    /// let y = net.apply(Activation::Relu, [("x", x)])?;
    /// net.output("y", y)?;
    ///
    /// let (gpu, desc) = (Cudnn::new(0)?, TensorDesc::new([2], Layout::ChannelsFirst)?);
    /// let x = gpu.stream().clone_htod(&[-1.0_f32, 1.0])?;
    /// let mut y = gpu.stream().alloc_zeros::<f32>(2)?;
    /// let x = gpu.view(desc, &x)?;
    /// net.run_into(&gpu, [("x", x.as_any())], [("y", gpu.view_mut(desc, &mut y)?.into())])?;
    /// # Ok::<(), cudnn_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// As `run`, and if an output is unknown, or of the wrong type or shape.
    #[doc(hidden)]
    pub fn run_into<'a>(
        &self,
        gpu: &Cudnn,
        inputs: impl IntoIterator<Item = (&'a str, AnyTensorView<'a>)>,
        outputs: impl IntoIterator<Item = (&'a str, AnyTensorViewMut<'a>)>,
    ) -> Result<()> {
        let views = by_name(outputs)?;
        let outputs: BTreeMap<_, _> =
            views.iter().map(|(&name, y)| (name, y.0.as_any().share())).collect();
        let named = self.named_outputs().iter();
        let destinations = named.filter_map(|(name, y)| Some((*y, outputs.get(&**name)?.clone())));
        let eager = Eager { gpu, destinations: destinations.collect() };
        let results =
            self.execute(&eager, inputs.into_iter().map(|(name, x)| (name, x.share())))?;

        for (&name, given) in &outputs {
            let unknown = || invalid!("there is no output {name:?}, only {:?}", results.keys());
            let result = results.get(name).ok_or_else(unknown)?;
            // State, an input, a constant, or a value that has a second name.
            if !Arc::ptr_eq(&result.0, &given.0) {
                ensure!(
                    (result.data_type(), result.dims()) == (given.data_type(), given.dims()),
                    "the output {name:?} is {result:?}, but was given {given:?}"
                );
                gpu.copy_any(&result.0, &given.0)?;
            }
        }
        Ok(())
    }
}
