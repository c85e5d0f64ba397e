//! Each way to hand an operation the wrong memory ends in an error, or in the right result.

use cudnn_safe::{
    Activation, BatchNorm, BatchNormWeights, Conv, Cudnn,
    ErrorKind::{InvalidArgument, NoGpu, Recording},
    Layout::{ChannelsFirst, ChannelsLast},
    Pool, Softmax, TensorDesc,
    cudarc::driver::{CudaContext, sys},
    f16,
    reference::{self, Array},
};

use crate::fixture::{assert_close, assert_refused, exclusive, noise, open, pair, shared};

#[test]
fn a_short_buffer_is_refused() {
    let gpu = shared();
    let desc = TensorDesc::new([2, 3, 4], ChannelsFirst).unwrap();
    let mut buffer = gpu.stream().alloc_zeros::<f32>(23).unwrap();
    assert_refused(gpu.view(desc, &buffer), InvalidArgument, "needs 24 elements");
    assert_refused(gpu.view_mut(desc, &mut buffer), InvalidArgument, "needs 24 elements");
    let gapped = TensorDesc::strided([2, 3], [21, 1]).unwrap();
    assert_refused(gpu.view(gapped, &buffer), InvalidArgument, "needs 24 elements");
    assert_refused(
        gpu.upload([2, 3, 4], ChannelsFirst, &[0.0_f32; 23]),
        InvalidArgument,
        "23 were given",
    );

    let mut small = gpu.zeros::<f32>([23], ChannelsFirst).unwrap();
    assert_refused(small.view_as(desc), InvalidArgument, "needs 24 elements");
    let fewer = TensorDesc::new([22], ChannelsFirst).unwrap();
    assert_refused(small.view_as(fewer), InvalidArgument, "has 23");
    let address = gpu.stream().alloc_zeros::<f32>(1).unwrap().leak();
    // SAFETY: this is what `alloc_zeros` returns for this length in a release build.
    let wrapped = unsafe { gpu.stream().upgrade_device_ptr::<f32>(address, (1 << 62) + 1) };
    assert_refused(gpu.view(desc, &wrapped), InvalidArgument, "no buffer has");
    assert_refused(small.narrow(0, 20..24), InvalidArgument, "dimension 0");
    assert_refused(gpu.write(&mut small, &[0.0; 24]), InvalidArgument, "24 were given");
}

#[test]
fn the_gaps_of_a_view_cannot_be_reached_through_it() {
    let gpu = shared();
    let mut x = gpu.zeros::<f32>([4, 4], ChannelsFirst).unwrap();
    let mut left = x.narrow_mut(1, 0..2).unwrap();
    assert_refused(
        left.view_as_mut(TensorDesc::new([8], ChannelsFirst).unwrap()),
        InvalidArgument,
        "gaps",
    );
    gpu.write(&mut left, &[1.0; 8]).unwrap();
    gpu.scale_in_place(&mut left, 3.0).unwrap();
    drop(left);
    assert_eq!(gpu.download(&x).unwrap(), [3.0, 3.0, 0.0, 0.0].repeat(4));
}

#[test]
fn overlapping_and_overflowing_strides_are_refused() {
    assert_refused(TensorDesc::strided([4, 4], [3, 1]), InvalidArgument, "dimension 0");
    assert_refused(TensorDesc::strided([4, 4], [4, 0]), InvalidArgument, "dimension 1");
    assert_refused(
        TensorDesc::strided([3, 4], [usize::MAX / 2 + 2, 1]),
        InvalidArgument,
        "overflows",
    );
}

#[test]
fn views_at_odd_offsets_are_right_and_touch_nothing_around_them() {
    let gpu = shared();
    let (stream, conv) = (gpu.stream(), Conv::new().padding(1).activation(Activation::Relu));
    let (x, (w, dw)) =
        (noise::<f16>(&[2, 8, 6, 6], 1), pair::<f16>(&gpu, &[8, 8, 3, 3], ChannelsLast, 2));
    let desc = TensorDesc::new(x.dims(), ChannelsLast).unwrap();
    let (plan, expected) = (
        conv.plan::<f16>(&gpu, desc, dw.desc()).unwrap(),
        reference::conv(conv, &x, &w, None, None).unwrap(),
    );
    for offset in [1, 3, 4] {
        let input =
            stream.clone_htod(&[vec![f16::NAN; offset], x.to_vec(ChannelsLast)].concat()).unwrap();
        let mut output = stream.clone_htod(&vec![f16::MAX; desc.len() + 2 * offset]).unwrap();
        let (from, mut to) = (input.slice(offset..), output.slice_mut(offset..));
        plan.run(&gpu.view(desc, &from).unwrap(), &dw, &mut gpu.view_mut(desc, &mut to).unwrap())
            .unwrap();
        let all = stream.clone_dtoh(&output).unwrap();
        let (before, rest) = all.split_at(offset);
        let (result, after) = rest.split_at(desc.len());
        assert!(Array::new(x.dims(), ChannelsLast, result).unwrap().error(&expected) < 4e-3);
        assert!(before.iter().chain(after).all(|&value| value == f16::MAX));
    }
}

#[test]
fn every_operand_of_the_wrong_shape_is_named() {
    let gpu = shared();
    let zeros = |dims: &[usize]| gpu.zeros::<f32>(dims, ChannelsFirst).unwrap();
    let (x, w, y, mut small) =
        (zeros(&[1, 2, 4, 4]), zeros(&[3, 2, 1, 1]), zeros(&[1, 3, 4, 4]), zeros(&[1, 1, 1, 1]));
    let (conv, pool, norm, refused) =
        (Conv::new(), Pool::max(2), BatchNorm::new(), InvalidArgument);
    assert_refused(conv.forward_into(&gpu, &x, &w, &mut small), refused, "output");
    assert_refused(conv.bias(&small).forward(&gpu, &x, &w), refused, "bias");
    assert_refused(conv.residual(&x).forward(&gpu, &x, &w), refused, "residual");
    assert_refused(conv.backward_data(&gpu, x.desc(), &w, &small), refused, "output's gradient");
    assert_refused(conv.backward_filter_into(&gpu, &x, &y, &mut small), refused, "dimension 1");
    assert_refused(conv.backward_bias_into(&gpu, &y, &mut small), refused, "bias's gradient");
    assert_refused(conv.activation(Activation::Relu).backward_bias(&gpu, &y), refused, "Relu");
    assert_refused(pool.forward_into(&gpu, &x, &mut small), refused, "output");
    assert_refused(pool.backward(&gpu, &x, &small), refused, "output's gradient");
    assert_refused(Activation::Relu.forward_into(&gpu, &x, &mut small), refused, "output");
    assert_refused(Activation::Relu.backward(&gpu, &x, &small), refused, "output's gradient");
    assert_refused(Softmax::new(4).forward(&gpu, &x), refused, "dimension 4");
    assert_refused(Softmax::new(1).backward(&gpu, &x, &small), refused, "output's gradient");
    assert_refused(
        norm.forward(&gpu, &x, &BatchNormWeights::new(&gpu, 1).unwrap()),
        refused,
        "scale",
    );
    assert_refused(gpu.add(&x, &small), refused, "second term");
    assert_refused(gpu.concat(1, &[&x, &small]), refused, "tensor to join");
    assert_refused(gpu.concat(4, &[&x]), refused, "dimension 4");
    assert_refused(gpu.copy(&x, &mut small), refused, "destination");

    let plan = conv.plan::<f32>(&gpu, x.desc(), w.desc()).unwrap();
    assert_refused(plan.run(&x, &w, &mut small), refused, "the plan is for");
    let mut out = zeros(&[1, 3, 4, 4]);
    assert_refused(plan.run_fused(&x, &w, None, Some(&y), &mut out), refused, "the plan is for");
}

#[test]
fn an_empty_batch_gives_empty_results() {
    let gpu = shared();
    let x = gpu.upload::<f32>([0, 3, 4, 4], ChannelsLast, &[]).unwrap();
    assert_eq!(Pool::max(2).forward(&gpu, &x).unwrap().dims(), [0, 3, 2, 2]);
    assert_eq!(gpu.download(&Softmax::new(1).forward(&gpu, &x).unwrap()).unwrap(), [0.0; 0]);
    assert_eq!(gpu.download(&Activation::Gelu.forward(&gpu, &x).unwrap()).unwrap(), [0.0; 0]);
    assert_eq!(gpu.download(&Conv::new().backward_bias(&gpu, &x).unwrap()).unwrap(), [0.0; 3]);
}

#[test]
fn a_tensor_of_another_stream_is_refused() {
    let (gpu, other) = (shared(), open());
    let (host, x) = pair::<f32>(&other, &[4, 4], ChannelsFirst, 1);
    assert_refused(Activation::Relu.forward(&gpu, &x), InvalidArgument, "another stream");
    assert_refused(gpu.download(&x), InvalidArgument, "another stream");
    assert_close(&Cudnn::with_stream(other.stream().clone()).unwrap(), &x, &host);
}

#[test]
fn memory_of_another_context_is_refused() {
    let gpu = exclusive();
    let buffer =
        CudaContext::new_non_primary(0, 0).unwrap().default_stream().alloc_zeros::<f32>(4).unwrap();
    let desc = TensorDesc::new([4], ChannelsFirst).unwrap();
    assert_refused(gpu.view(desc, &buffer), InvalidArgument, "another CUDA context");
    // The handle makes its own context current again.
    assert_eq!(gpu.download(&gpu.zeros::<f32>([2], ChannelsFirst).unwrap()).unwrap(), [0.0; 2]);
    buffer.context().bind_to_thread().unwrap();
}

#[test]
fn a_capture_that_someone_else_started_is_refused() {
    let gpu = exclusive();
    let mut x = gpu.zeros::<f32>([4], ChannelsFirst).unwrap();
    gpu.stream().begin_capture(sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED).unwrap();
    assert_refused(gpu.fill(&mut x, 1.0), Recording, "Cudnn::record");
    assert_refused(Activation::Relu.forward(&gpu, &x), Recording, "Cudnn::record");
    gpu.stream()
        .end_capture(sys::CUgraphInstantiate_flags::CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH)
        .unwrap();
    gpu.fill(&mut x, 2.0).unwrap();
    assert_eq!(gpu.download(&x).unwrap(), [2.0; 4]);
}

#[test]
fn a_bad_ordinal_lists_the_gpus() {
    let name = shared().stream().context().name().unwrap();
    assert_refused(Cudnn::new(99), NoGpu, &format!("0 ({name})"));
}
