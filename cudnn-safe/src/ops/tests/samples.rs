//! Problems of each operation that has no window, with its gradient.

use super::problems;
use crate::{
    error::Result,
    ir::{AnyOperation, Problem},
    ops::{
        activation::Activation,
        add::Add,
        batch_norm::{BatchNorm, BatchNormFold},
        concat::Concat,
        conv::Conv,
        convert::Convert,
        dropout::Dropout,
        fill::Fill,
        scale::Scale,
        softmax::Softmax,
    },
    shape::{DataType, TensorDesc, TensorType},
};

/// An operation, its inputs, and those that get a gradient.
type Sample<'a> = (AnyOperation, Vec<(&'a str, TensorType)>, &'a [&'a str]);

/// `x` has channels. An operation that refuses it is left out.
pub(super) fn problems_on(x: TensorType) -> Result<Vec<Problem>> {
    let vector =
        |len, data_type| TensorDesc::per_channel(len).map(|desc| TensorType { desc, data_type });
    let (channels, [_, other]) = (x.desc.dims()[1], x.desc.layout().then_other());
    let (bias, wide) = (vector(channels, x.data_type)?, vector(channels, x.data_type.wide())?);
    let normed = |data| {
        let weights =
            ["scale", "shift", "running_mean", "running_variance"].map(|port| (port, wide));
        [&[data], &weights[..]].concat()
    };
    let fold = BatchNormFold { norm: BatchNorm::new(), conv: Conv::transposed() };
    let samples: [Sample; 13] = [
        (Activation::GeluTanh.into(), vec![("x", x)], &["x"]),
        (Add::new().factor(2.0).into(), vec![("a", x), ("b", bias)], &["b"]),
        (BatchNorm::new().into(), normed(("x", x)), &["x"]),
        (BatchNorm::new().training(), normed(("x", x)), &["x"]),
        (AnyOperation::new(fold), [normed(("w", x)), vec![("bias", bias)]].concat(), &[]),
        (Concat::new(1).into(), vec![("parts", x), ("parts", x)], &["parts"]),
        (Convert::new(DataType::F32, other).into(), vec![("x", x)], &["x"]),
        (Convert::new(DataType::I8, x.desc.layout()).into(), vec![("x", x)], &[]),
        (
            Dropout::new(0.5).into(),
            vec![("x", x), ("generator", vector(1, DataType::I64)?)],
            &["x"],
        ),
        (Fill::new(x.desc, DataType::Bool, 1.0).into(), vec![], &[]),
        (Scale::new(2.0).into(), vec![("x", x)], &[]),
        (Softmax::new(0).into(), vec![("x", x)], &["x"]),
        (Softmax::log(x.desc.rank() - 1).into(), vec![("x", x)], &["x"]),
    ];
    let all = samples.map(|(operation, inputs, varying)| problems(operation, &inputs, varying));
    Ok(all.into_iter().flatten().flatten().collect())
}

/// The problems that an operation's own tests list, to reach each of its kernels.
pub(super) fn of_each_folder() -> Vec<Problem> {
    use crate::ops::*;

    let samples = [
        attention::tests::samples,
        conv::depthwise::tests::samples,
        conv::tests::samples,
        ctc::tests::samples,
        cumsum::tests::samples,
        elementwise::tests::samples,
        fused::tests::samples,
        gather::tests::samples,
        grid_sample::tests::samples,
        loss::tests::samples,
        lrn::tests::samples,
        matmul::tests::samples,
        nms::tests::samples,
        norm::tests::samples,
        pad::tests::samples,
        preprocess::tests::samples,
        rearrange::tests::samples,
        reduce::tests::samples,
        resize::tests::samples,
        rnn::tests::samples,
        top_k::tests::samples,
    ];
    samples.into_iter().flat_map(|samples| samples()).collect()
}
