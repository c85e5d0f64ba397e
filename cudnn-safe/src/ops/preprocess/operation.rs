//! Preprocessing as an operation.

use super::{
    Preprocess,
    description::{Fit, MAX_CHANNELS},
    geometry::Geometry,
    recipes, reference,
};
use crate::{
    error::{Result, ensure},
    ir::{
        AnyArray, Operation, PortRule, Ports, Real, Recipe, RecipeContext, Signature,
        port::{X, Y},
        public_operation,
    },
    shape::{DataType, TensorDesc},
};

public_operation!(Preprocess);

impl Operation for Preprocess {
    fn signature(&self) -> Signature {
        let y = PortRule::output(Y, "preprocessed output").of_type(self.data_type);
        let ports = vec![PortRule::input(X).of_type(DataType::U8), y];
        Signature { name: "preprocess", description: "preprocessing", ports }
    }

    fn attributes(&self) -> Vec<String> {
        let fit = match self.fit {
            Fit::Keep => None,
            Fit::Stretch(size) => Some(format!("resize: {size}")),
            Fit::Letterbox { size, fill } => Some(format!("letterbox: {size}, fill: {fill}")),
            Fit::CenterCrop { size, shorter } => Some(format!("crop: {size}, shorter: {shorter}")),
        };
        let all = [
            fit,
            self.antialias.then(|| "antialias".into()),
            self.channels.map(|channels| format!("channels: {:?}", channels.given())),
            self.statistics.map(|pairs| format!("normalize: {:?}", pairs.given())),
        ];
        all.into_iter().flatten().collect()
    }

    fn validate(&self) -> Result<()> {
        let data_type = self.data_type;
        ensure!(data_type.is_float(), "preprocessing gives floats, not {data_type}");
        let counts = [self.channels.map(|all| all.count), self.statistics.map(|all| all.count)];
        for count in counts.into_iter().flatten() {
            let fits = (1..=MAX_CHANNELS).contains(&count);
            ensure!(fits, "preprocessing gives 1 to {MAX_CHANNELS} channels, not {count}");
        }
        for &[Real(mean), Real(deviation)] in self.statistics.iter().flat_map(|all| all.given()) {
            let terms = [deviation, 1.0 / deviation, mean / deviation];
            ensure!(
                terms.iter().all(|&term| (term as f32).is_finite()),
                "a mean of {mean} and a deviation of {deviation} give no finite result"
            );
        }
        Ok(())
    }

    fn output_shapes(&self, inputs: &Ports<TensorDesc>) -> Result<Ports<TensorDesc>> {
        Ok([(Y, Geometry::new(self, inputs[X])?.y)].into())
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
}
