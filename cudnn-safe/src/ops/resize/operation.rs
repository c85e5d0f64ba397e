//! Resizing and its gradient as operations.

use super::{Filter, Resize, axis::Geometry, recipes, reference};
use crate::{
    error::{Result, ensure},
    ir::{
        AnyArray, Backward, Operation, PortRule, Ports, Real, Recipe, RecipeContext, Signature,
        Types, Value,
        port::{DX, DY, X, Y},
        public_operation,
    },
    shape::{Spatial, TensorDesc},
};

public_operation!(Resize);

impl Operation for Resize {
    fn signature(&self) -> Signature {
        let types = if self.filter == Filter::Nearest { Types::Any } else { Types::Number };
        let ports = [PortRule::input(X), PortRule::output(Y, "resized output")];
        let ports = ports.map(|rule| rule.among(types)).into();
        Signature { name: "resize", description: "resizing", ports }
    }

    fn attributes(&self) -> Vec<String> {
        self.settings()
    }

    fn validate(&self) -> Result<()> {
        // Within the range of `f32`, no position overflows `f64`.
        let finite = |value: f64| (value as f32).is_finite();
        for &Real(scale) in self.scales.iter().flat_map(|scales| scales.given()) {
            ensure!(
                scale > 0.0 && finite(scale),
                "a scale must be positive and finite, not {scale}"
            );
        }
        for &Real(bound) in self.crop.iter().flat_map(|crop| crop.bounds.given()).flatten() {
            ensure!(finite(bound), "the bounds of a crop must be finite, not {bound}");
        }
        let Real(coefficient) = self.cubic_coefficient;
        ensure!(finite(coefficient), "the cubic coefficient must be finite, not {coefficient}");
        Ok(())
    }

    fn output_shapes(&self, inputs: &Ports<TensorDesc>) -> Result<Ports<TensorDesc>> {
        Ok([(Y, Geometry::new(self, inputs[X])?.y)].into())
    }

    fn resize(&mut self, outputs: &Ports<TensorDesc>, resize: &mut dyn FnMut(&mut TensorDesc)) {
        let mut y = outputs[Y];
        resize(&mut y);
        self.size = self.size.map(|_| Spatial::each(y.spatial()));
    }

    fn recipes(&self, context: RecipeContext) -> Result<Vec<Recipe>> {
        Ok(vec![recipes::forward(context, self)?])
    }

    fn reference(
        &self,
        inputs: &Ports<&AnyArray>,
        _: &Ports<TensorDesc>,
    ) -> Result<Ports<AnyArray>> {
        Ok([(Y, reference::forward(self, inputs[X])?)].into())
    }

    fn gradient(&self, node: &mut Backward) -> Result<Ports<Value>> {
        let backward = ResizeBackward::new(*self, node.input_desc(X)?);
        Ok([(X, node.add(backward, [(DY, node.dy)])?[DX])].into())
    }
}

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub(super) struct ResizeBackward {
    resize: Resize,
    x: TensorDesc,
}

impl ResizeBackward {
    pub(super) fn new(resize: Resize, x: TensorDesc) -> Self {
        Self { resize, x: x.packed(x.layout()) }
    }
}

impl Operation for ResizeBackward {
    fn signature(&self) -> Signature {
        let ports = vec![PortRule::input(DY), PortRule::output(DX, "input's gradient")];
        Signature { name: "resize_backward", description: "resizing's gradient", ports }
    }

    fn attributes(&self) -> Vec<String> {
        self.resize.settings()
    }

    fn validate(&self) -> Result<()> {
        self.resize.validate()
    }

    fn output_shapes(&self, inputs: &Ports<TensorDesc>) -> Result<Ports<TensorDesc>> {
        inputs[DY].require("output's gradient", Geometry::new(&self.resize, self.x)?.y.dims())?;
        Ok([(DX, self.x)].into())
    }

    fn recipes(&self, context: RecipeContext) -> Result<Vec<Recipe>> {
        Ok(vec![recipes::backward(context, &self.resize)?])
    }

    fn reference(
        &self,
        inputs: &Ports<&AnyArray>,
        _: &Ports<TensorDesc>,
    ) -> Result<Ports<AnyArray>> {
        Ok([(DX, reference::backward(&self.resize, self.x, inputs[DY])?.into())].into())
    }
}
