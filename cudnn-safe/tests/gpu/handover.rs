//! Memory that is lent or handed to and from cudarc.

use cudnn_safe::{
    Activation, Cudnn, DataType,
    ErrorKind::{InvalidArgument, Recording},
    Layout::{ChannelsFirst, ChannelsLast},
    Net, Tensor, TensorDesc,
    cudarc::driver::{CudaContext, DevicePtr},
    dims,
};

use crate::fixture::{assert_refused, exclusive, occupy, open, shared};

fn address(gpu: &Cudnn, buffer: &impl DevicePtr<f32>) -> u64 {
    buffer.device_ptr(gpu.stream()).0
}

#[test]
fn a_slice_of_another_stream_becomes_a_tensor_and_a_slice_again_in_place_and_in_order() {
    let (gpu, other) = (shared(), open());
    let (stream, before) = (other.stream(), gpu.allocated_bytes());
    // The first round loads the kernel, which would wait for the GPU.
    for _ in 0..2 {
        let source = stream.clone_htod(&[1.0_f32, 2.0, 3.0, 4.0]).unwrap();
        occupy(&other);
        let slice = source.clone();
        let original = address(&other, &slice);
        let mut x = Tensor::from_cuda_slice(&gpu, [1, 2, 2], ChannelsLast, slice).unwrap();
        assert_eq!((address(&gpu, &x), x.desc().strides()), (original, &[4, 1, 2][..]));
        gpu.scale_in_place(&mut x, 2.0).unwrap();
        occupy(&gpu);
        gpu.scale_in_place(&mut x, 3.0).unwrap();
        let (held, slice) = (gpu.allocated_bytes(), x.into_cuda_slice(&gpu, stream).unwrap());
        assert!(held > before && gpu.allocated_bytes() == held - 16);
        assert_eq!(address(&other, &slice), original);
        assert_eq!(stream.clone_dtoh(&slice).unwrap(), [6.0, 12.0, 18.0, 24.0]);
    }
}

#[test]
fn a_slice_outlives_the_handle_that_allocated_it() {
    let (lease, gpu) = (shared(), open());
    let x = gpu.upload([2], ChannelsFirst, &[7_i64, 8]).unwrap();
    let slice = x.into_cuda_slice(&gpu, lease.stream()).unwrap();
    drop(gpu);
    assert_eq!(lease.stream().clone_dtoh(&slice).unwrap(), [7, 8]);
}

#[test]
fn a_tensor_that_a_graph_shares_is_copied() {
    let gpu = shared();
    let mut x = gpu.upload([2], ChannelsFirst, &[1.0_f32, 2.0]).unwrap();
    let (graph, ()) = gpu.record(|| gpu.scale_in_place(&mut x, 2.0)).unwrap();
    graph.replay().unwrap();
    let slice = x.into_cuda_slice(&gpu, gpu.stream()).unwrap();
    graph.replay().unwrap();
    assert_eq!(gpu.stream().clone_dtoh(&slice).unwrap(), [2.0, 4.0]);
}

#[test]
fn an_empty_tensor_changes_hands() {
    let gpu = shared();
    let x = gpu.zeros::<f32>([0, 3], ChannelsFirst).unwrap();
    let slice = x.into_cuda_slice(&gpu, gpu.stream()).unwrap();
    assert_eq!(Tensor::from_cuda_slice(&gpu, [0], ChannelsFirst, slice).unwrap().dims(), [0]);
    gpu.synchronize().unwrap();
}

#[test]
fn a_handover_of_the_wrong_length_or_context_or_within_a_recording_is_refused() {
    let gpu = exclusive();
    let slice = || gpu.stream().alloc_zeros::<f32>(4).unwrap();
    let take = |len, slice| Tensor::from_cuda_slice(&gpu, [len], ChannelsFirst, slice);
    assert_refused(take(5, slice()), InvalidArgument, "5 elements");
    assert_refused(gpu.record(|| take(4, slice())), Recording, "taking over");
    let x = take(4, slice()).unwrap();
    let foreign = CudaContext::new_non_primary(0, 0).unwrap().default_stream();
    assert_refused(x.into_cuda_slice(&gpu, &foreign), InvalidArgument, "another CUDA context");
}

#[test]
fn a_net_and_its_model_run_on_borrowed_buffers() {
    let (gpu, mut net) = (shared(), Net::new());
    let x = net.input("x", DataType::F32, dims![2], ChannelsFirst).unwrap();
    let y = net.apply(Activation::Relu, [("x", x)]).unwrap();
    for (name, value) in [("y", y), ("again", y), ("same", x)] {
        net.output(name, value).unwrap();
    }
    let (stream, desc) = (gpu.stream(), TensorDesc::strided([2], [2]).unwrap());
    let x = stream.clone_htod(&[-1.0_f32, 9.0, 3.0]).unwrap();
    let mut buffers = ["y", "again", "same"].map(|name| (name, x.clone()));
    let x = gpu.view(desc, &x).unwrap();
    let inputs = [("x", x.as_any())];

    let outputs =
        buffers.iter_mut().map(|(name, y)| (*name, gpu.view_mut(desc, y).unwrap().into()));
    net.run_into(&gpu, inputs, outputs).unwrap();
    let values = buffers.each_ref().map(|(_, y)| stream.clone_dtoh(y).unwrap());
    assert_eq!(values, [[0.0, 9.0, 3.0], [0.0, 9.0, 3.0], [-1.0, 9.0, 3.0]]);

    let mut integers = stream.alloc_zeros::<i32>(3).unwrap();
    for (name, says) in [("y", "i32"), ("same", "i32"), ("z", "no output")] {
        let outputs = [(name, gpu.view_mut(desc, &mut integers).unwrap().into())];
        assert_refused(net.run_into(&gpu, inputs, outputs), InvalidArgument, says);
    }

    let outputs = net.compile(&gpu).unwrap().run_named(&gpu, inputs).unwrap();
    assert_eq!(gpu.download(outputs["y"].downcast_ref::<f32>().unwrap()).unwrap(), [0.0, 3.0]);
}
