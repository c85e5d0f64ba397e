use proptest::prelude::*;

use super::Pool;
use crate::{
    ir::{Array, Problem, Step},
    ops::tests::{
        problems,
        properties::{axes, circumstances, config, dims, setting, size},
        recipes, tensor,
    },
    shape::{DataType, Layout},
};

fn forward(pool: Pool, x: &[usize], layout: Layout) -> Problem {
    problems(pool, &[("x", tensor(x, layout, DataType::F16).unwrap())], &[]).unwrap().remove(0)
}

#[test]
fn cudnn_takes_a_maximum_only_on_request() {
    let on_cudnn = |pool, require_cudnn| {
        let mut problem = forward(pool, &[1, 8, 4, 4], Layout::ChannelsLast);
        problem.policy.require_cudnn = require_cudnn;
        let steps = recipes(&problem).into_iter().flat_map(|recipe| recipe.steps);
        steps.filter(|step| !matches!(step, Step::Kernel(_))).count()
    };
    assert_eq!(on_cudnn(Pool::max(1), false), 0);
    assert_eq!((on_cudnn(Pool::max(1), true), on_cudnn(Pool::average(1), false)), (3, 3));
}

#[test]
fn past_two_billion_elements_only_our_kernel_runs_and_indexes_in_64_bits() {
    let dims = [1 << 10, 8, 1 << 9, 1 << 9];
    let recipes = recipes(&forward(Pool::average(1), &dims, Layout::ChannelsLast));
    assert_eq!(recipes.len(), 1);
    assert!(format!("{recipes:?}").contains("Geometry<i64"));
}

#[test]
fn a_long_sum_is_split_among_blocks_if_the_workspace_limit_allows() {
    let mut problem = forward(Pool::global_average(), &[1, 1, 8192, 8192], Layout::ChannelsFirst);
    assert!(format!("{:?}", recipes(&problem)).contains("Split, Fold<Plus"));
    problem.policy.workspace_limit = 0;
    let [recipe] = &recipes(&problem)[..] else { panic!("cuDNN is offered") };
    assert_eq!((recipe.steps.len(), recipe.scratch_bytes), (1, 0));
}

#[test]
fn the_reference_takes_a_window_of_more_taps_than_an_index_holds() {
    let x = Array::new([1; 5], Layout::ChannelsFirst, &[7.0]).unwrap();
    let pool = Pool::max(1 << 30).padding_asymmetric((1 << 30) - 1, 0);
    assert_eq!(super::reference::pool(pool, &x).unwrap().values(), [7.0]);
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn a_pooling_is_refused_by_name_or_stays_inside_its_buffers(
        given in circumstances(),
        leading in prop::array::uniform2(size()),
        axes in axes(),
        [max, adaptive, ceil_mode, count_padding] in any::<[bool; 4]>(),
    ) {
        let window = setting(&axes, 1);
        let pool = match adaptive {
            true if max => Pool::adaptive_max(window),
            true => Pool::adaptive_average(window),
            false => if max { Pool::max(window) } else { Pool::average(window) }
                .stride(setting(&axes, 2))
                .dilation(setting(&axes, 3))
                .padding_asymmetric(setting(&axes, 4), setting(&axes, 5))
                .ceil_mode(ceil_mode)
                .count_padding(count_padding),
        };
        let x = given.tensor(&dims(leading, &axes, 0));
        given.check(x.and_then(|x| problems(pool, &[("x", x)], &["x"])));
    }
}
