use proptest::prelude::*;

use super::Preprocess;
use crate::{
    error::Result,
    ir::Problem,
    ops::tests::{
        problems,
        properties::{circumstances, config, size},
        recipes, tensor,
    },
    shape::{DataType, Layout::ChannelsLast},
};

fn on(preprocess: Preprocess, dims: [usize; 4]) -> Result<Vec<Problem>> {
    problems(preprocess, &[("x", tensor(&dims, ChannelsLast, DataType::U8)?)], &[])
}

pub(in crate::ops) fn samples() -> Vec<Problem> {
    let fits = [Preprocess::letterbox(64, 114), Preprocess::new()];
    fits.into_iter()
        .flat_map(|fit| on(fit.data_type(DataType::Bf16), [2, 3, 90, 160]).unwrap())
        .collect()
}

#[cfg(feature = "installed")]
#[test]
fn the_kernel_compiles_with_wide_indices_and_split_lines() {
    let to_one_pixel = Preprocess::resize(1).antialias(true).data_type(DataType::F64);
    let problems = on(to_one_pixel, [1, 4, 1 << 15, 1 << 15]).unwrap();
    crate::ops::tests::compilation::assert_kernels_compile(&problems, 75);
}

#[test]
fn one_kernel_serves_photographs_of_any_size_in_one_launch() {
    let preprocess = Preprocess::center_crop(224, 256).antialias(true);
    for [height, width] in [[17, 31], [256, 256], [1080, 1920], [4032, 3024]] {
        let recipe = recipes(&on(preprocess, [1, 3, height, width]).unwrap()[0]).remove(0);
        assert_eq!(recipe.steps.len(), 1);
        let steps = format!("{:?}", recipe.steps);
        assert!(
            steps.contains("Reduce<i32, Whole, Preprocess<i32, f32, 3>, 16, false>"),
            "{steps}"
        );
    }
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn a_preprocessing_is_refused_by_name_or_stays_inside_its_buffers(
        given in circumstances(),
        [batch, channels, height, width, rows, columns, shorter] in prop::array::uniform7(size()),
        fit in 0..4_usize,
        antialias in any::<bool>(),
    ) {
        let fits = [
            Preprocess::new(),
            Preprocess::resize([rows, columns]),
            Preprocess::letterbox([rows, columns], 1),
            Preprocess::center_crop([rows, columns], shorter),
        ];
        given.check(on(fits[fit].antialias(antialias), [batch, channels, height, width]));
    }
}
