//! Order between streams and threads, and drops while work is in flight.

use std::{mem, thread};

use cudnn_safe::{
    Activation, Conv, Cudnn, ErrorKind,
    Layout::{ChannelsFirst, ChannelsLast},
    TensorDesc,
    cudarc::driver::{CudaContext, DriverError, sys},
    reference,
    testing::with_own_plans,
};

use crate::fixture::{Hold, assert_close, assert_refused, exclusive, occupy, open, pair, shared};

#[test]
fn inputs_plans_and_the_handle_may_be_dropped_while_work_is_in_flight() {
    let (outer, conv) = (shared(), Conv::new().padding(1));
    let gpu = Cudnn::with_stream(outer.stream().clone()).unwrap();
    let ((x, dx), (w, dw)) = (
        pair::<f32>(&gpu, &[2, 8, 9, 9], ChannelsLast, 1),
        pair::<f32>(&gpu, &[8, 8, 3, 3], ChannelsLast, 2),
    );
    let plan = conv.plan::<f32>(&gpu, dx.desc(), dw.desc()).unwrap();
    let mut y = gpu.zeros(plan.output().dims(), ChannelsLast).unwrap();
    occupy(&gpu);
    plan.run(&dx, &dw, &mut y).unwrap();
    drop((dx, dw));
    let overwrites = [x.dims(), w.dims()].map(|dims| gpu.zeros::<f32>(dims, ChannelsLast).unwrap());
    drop((plan, gpu, overwrites));
    assert_close(&outer, &y, &reference::conv(conv, &x, &w, None, None).unwrap());
}

#[test]
fn unsanitized_a_plan_is_dropped_without_a_wait_for_the_stream() {
    let gpu = exclusive();
    let mut x = gpu.zeros::<f32>([1200], ChannelsFirst).unwrap();
    // Each length is a plan, which is dropped after its launch.
    let mut fill =
        |len| with_own_plans(&gpu).fill(&mut x.narrow_mut(0, 0..len).unwrap(), 1.0).unwrap();
    (1090..1100).for_each(&mut fill);
    gpu.release_memory().unwrap();
    let hold = Hold::new(&gpu);
    (1100..1110).for_each(&mut fill);
    assert!(hold.release(), "a drop waited for the stream");
    assert_eq!(gpu.download(&x).unwrap()[1108..1110], [1.0, 0.0]);
}

#[test]
fn a_buffer_of_another_stream_is_ordered_both_ways_even_if_its_view_is_leaked() {
    let gpu = exclusive();
    // cudarc's own tracking is off, so that only this crate's fences order the work.
    let context = CudaContext::new(0).unwrap();
    // SAFETY: the buffers are used on their own stream and through views.
    unsafe { context.disable_event_tracking() };
    let stream = context.new_stream().unwrap();
    let (other, desc) = (
        Cudnn::with_stream(stream.clone()).unwrap(),
        TensorDesc::new([1000], ChannelsFirst).unwrap(),
    );
    let mut buffer = stream.alloc_zeros::<f32>(1000).unwrap();
    // The first round loads the kernels, which would wait for the GPU.
    for value in [1.0, 2.0] {
        occupy(&other);
        other.fill(&mut other.view_mut(desc, &mut buffer).unwrap(), value).unwrap();
        let mut view = gpu.view_mut(desc, &mut buffer).unwrap();
        gpu.scale_in_place(&mut view, 2.0).unwrap();
        occupy(&gpu);
        gpu.scale_in_place(&mut view, 3.0).unwrap();
        mem::forget(view);
        assert_eq!(stream.clone_dtoh(&buffer).unwrap(), [6.0 * value as f32; 1000]);
    }
}

#[test]
fn buffers_of_the_per_thread_stream_are_ordered_in_threads_that_end_with_frees_queued() {
    let _alone = exclusive();
    let stream = CudaContext::new(0).unwrap().per_thread_stream();
    let gpu = Cudnn::with_stream(stream.clone()).unwrap();
    assert!(!stream.context().is_in_multi_stream_mode());
    let desc = TensorDesc::new([1000], ChannelsFirst).unwrap();
    let work = |value: f32| {
        let mut buffer = stream.clone_htod(&[value; 1000]).unwrap();
        let mut double = || {
            occupy(&gpu);
            gpu.scale_in_place(&mut gpu.view_mut(desc, &mut buffer).unwrap(), 2.0).unwrap();
            buffer.clone()
        };
        assert_eq!(stream.clone_dtoh(&double()).unwrap(), [2.0 * value; 1000]);
        double();
    };
    for round in 0..3 {
        thread::scope(|scope| {
            let threads = [1, 2, 3].map(|index| scope.spawn(move || work((round + index) as f32)));
            // Only a join waits for the end of the thread itself.
            threads.into_iter().for_each(|thread| thread.join().unwrap());
        });
    }
}

#[test]
fn cudarc_reads_a_tensor_on_another_stream_in_order() {
    let (gpu, other) = (shared(), open());
    let mut x = gpu.zeros::<f32>([1000], ChannelsFirst).unwrap();
    occupy(&gpu);
    gpu.fill(&mut x, 5.0).unwrap();
    assert_eq!(other.stream().clone_dtoh(&x).unwrap(), [5.0; 1000]);
}

#[test]
fn the_default_stream_and_a_raw_address_work() {
    let stream = shared().stream().context().default_stream();
    let gpu = Cudnn::with_stream(stream.clone()).unwrap();
    let address = stream.clone_htod(&[-1.0_f32, 2.0]).unwrap().leak();
    // SAFETY: these are two floats on the handle's stream, which are freed only below.
    let mut x =
        unsafe { gpu.view_raw::<f32>(TensorDesc::new([2], ChannelsFirst).unwrap(), address) };
    Activation::Relu.forward_in_place(&gpu, &mut x).unwrap();
    // SAFETY: this takes back what was leaked above.
    let buffer = unsafe { stream.upgrade_device_ptr::<f32>(address, 2) };
    assert_eq!(stream.clone_dtoh(&buffer).unwrap(), [0.0, 2.0]);
}

#[test]
fn opening_a_handle_leaves_an_applications_capture_whole() {
    let gpu = exclusive();
    // This leaves a cuDNN handle to reuse. Making one may wait for the device.
    drop(open());
    gpu.stream().begin_capture(sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED).unwrap();
    let other = Cudnn::new(0);
    gpu.stream().end_capture(sys::CUgraphInstantiate_flags(0)).unwrap();
    assert!(other.unwrap().stream().context().is_managing_stream_synchronization());
}

#[test]
fn threads_share_a_handle_a_plan_and_a_growing_workspace() {
    let (lease, conv) = (shared(), Conv::new().padding_asymmetric(2, 0));
    let gpu: &Cudnn = &lease;
    let (w, dw) = pair::<f32>(gpu, &[4, 4, 3, 3], ChannelsFirst, 0);
    let desc = TensorDesc::new([1, 4, 8, 8], ChannelsLast).unwrap();
    let plan = conv.plan::<f32>(gpu, desc, dw.desc()).unwrap();
    let work = |seed: u64| {
        for round in 1..10 {
            let (x, dx) = pair::<f32>(gpu, desc.dims(), ChannelsLast, seed * 100 + round);
            let (large, dlarge) =
                pair::<f32>(gpu, &[round as usize, 4, 9, 8 + seed as usize], ChannelsLast, seed);
            let mut y = gpu.zeros(plan.output().dims(), ChannelsLast).unwrap();
            plan.run(&dx, &dw, &mut y).unwrap();
            let other = conv.forward(gpu, &dlarge, &dw).unwrap();
            assert_close(gpu, &y, &reference::conv(conv, &x, &w, None, None).unwrap());
            assert_close(gpu, &other, &reference::conv(conv, &large, &w, None, None).unwrap());
        }
    };
    thread::scope(|scope| (0..6).for_each(|seed| drop(scope.spawn(move || work(seed)))));
}

#[test]
fn a_drop_neither_leaks_nor_hides_an_error_that_cudarc_deferred() {
    let gpu = shared();
    let x = gpu.zeros::<f32>([4], ChannelsFirst).unwrap();
    let deferred = DriverError(sys::CUresult::CUDA_ERROR_UNKNOWN);
    gpu.stream().context().record_err::<()>(Err(deferred));
    drop(x);
    assert_eq!(gpu.allocated_bytes(), 0);
    assert_refused(gpu.synchronize(), ErrorKind::Device, "CUDA_ERROR_UNKNOWN");
}
