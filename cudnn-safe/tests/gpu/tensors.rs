//! Every element type and rank, broadcast views, and tensors that are typed at run time.

use std::thread;

use cudnn_safe::{
    Activation, AnyArray, AnyTensor, BatchNorm, BatchNormWeights, Conv, Cudnn, DataType, Dropout,
    ErrorKind::InvalidArgument,
    Generator,
    Layout::{ChannelsFirst, ChannelsLast},
    Net, Options, Pool, Softmax, Storable, TensorDesc, bf16,
    cudarc::driver::DevicePtr,
    dims, f16,
    reference::{self, Array, NormWeights},
};

use crate::fixture::{LAYOUTS, assert_close, assert_refused, pair, shared};

/// Numbers at the edges of each type, as `T`, in a tensor that is large enough for the transpose.
fn edges<T: Storable>() -> AnyArray {
    let floats = [0.0, -0.0, 0.9, -1.5, 127.5, 255.9, -129.0, 7e4, 3e9, -1e19, f64::INFINITY];
    let integers =
        [1, -1, 256, 2049, i32::MAX.into(), i64::MIN, i64::MAX, (1 << 60) + (1 << 36) + 1];
    let floats = AnyArray::new([floats.len()], ChannelsFirst, &floats).unwrap();
    let integers = AnyArray::new([integers.len()], ChannelsFirst, &integers).unwrap();
    let values = [floats, integers].map(|array| array.to_vec::<T>(ChannelsFirst)).concat();
    let values: Vec<T> = values.into_iter().cycle().take(2 * 9 * 61).collect();
    AnyArray::new([2, 9, 61], ChannelsFirst, &values).unwrap()
}

fn assert_converts<T: Storable, U: Storable>(gpu: &Cudnn) {
    let host = edges::<T>();
    let x = host.upload(gpu, ChannelsFirst).unwrap();
    for layout in LAYOUTS {
        let y = gpu.convert::<U>(x.downcast_ref::<T>().unwrap(), layout).unwrap();
        assert_eq!(gpu.download(&y).unwrap(), host.to_vec::<U>(layout), "{x:?} to {y:?}");
    }
}

#[test]
fn the_planes_of_an_image_are_interleaved() {
    fn check<T: Storable, U: Storable>(gpu: &Cudnn, dims: [usize; 4]) {
        let values = Vec::from_iter((0..dims.iter().product()).map(|at: usize| (at % 251) as u8));
        let host = AnyArray::new(dims, ChannelsFirst, &values).unwrap();
        let x = gpu.upload(dims, ChannelsFirst, &host.to_vec::<T>(ChannelsFirst)).unwrap();
        let y = gpu.convert::<U>(&x, ChannelsLast).unwrap();
        assert_eq!(gpu.download(&y).unwrap(), host.to_vec::<U>(ChannelsLast), "{x:?} to {y:?}");
    }
    let gpu = shared();
    for dims in [[2, 3, 40, 56], [1, 2, 33, 35], [3, 4, 32, 32]] {
        check::<f32, f16>(&gpu, dims);
        check::<u8, u8>(&gpu, dims);
        check::<f16, f64>(&gpu, dims);
    }
}

#[test]
fn every_type_converts_to_and_from_the_integers_as_on_the_host() {
    fn both_ways<T: Storable>(gpu: &Cudnn) {
        assert_converts::<T, T>(gpu);
        assert_converts::<T, f16>(gpu);
        assert_converts::<bf16, T>(gpu);
        assert_converts::<f64, T>(gpu);
        assert_converts::<i64, T>(gpu);
    }
    let gpu = shared();
    for check in
        [both_ways::<u8>, both_ways::<i8>, both_ways::<i32>, both_ways::<i64>, both_ways::<bool>]
    {
        check(&gpu);
    }
    assert_converts::<i64, f32>(&gpu);
    let nan = gpu.upload([], ChannelsFirst, &[f32::NAN]).unwrap();
    assert_eq!(gpu.download(&gpu.convert::<i64>(&nan, ChannelsFirst).unwrap()).unwrap(), [0]);
    assert_eq!(gpu.download(&gpu.convert::<bool>(&nan, ChannelsFirst).unwrap()).unwrap(), [true]);
}

#[test]
fn integers_are_filled_and_joined_exactly() {
    let gpu = shared();
    let ids = gpu.upload([2, 1], ChannelsFirst, &[i64::MAX, i64::MIN + 1]).unwrap();
    let mut rest = gpu.zeros::<i64>([2, 2], ChannelsFirst).unwrap();
    gpu.fill(&mut rest.narrow_mut(1, 1..2).unwrap(), -7.9).unwrap();
    let joined = gpu.download(&gpu.concat(1, &[&ids, &rest]).unwrap()).unwrap();
    assert_eq!(joined, [i64::MAX, 0, -7, i64::MIN + 1, 0, -7]);
    let mut bytes = gpu.zeros::<u8>([17], ChannelsFirst).unwrap();
    gpu.fill(&mut bytes, 300.0).unwrap();
    assert_eq!(gpu.download(&bytes).unwrap(), [255; 17]);
}

#[test]
fn any_number_of_parts_is_one_operation() {
    let gpu = shared();
    let parts =
        Vec::from_iter((0..100).map(|part| gpu.upload([1], ChannelsFirst, &[part]).unwrap()));
    let joined = gpu.concat::<i32>(0, &Vec::from_iter(parts.iter().map(|part| &**part))).unwrap();
    assert_eq!(gpu.download(&joined).unwrap(), Vec::from_iter(0..100));
}

#[test]
fn any_byte_but_zero_is_true() {
    let gpu = shared();
    let bytes = gpu.upload([2, 2], ChannelsFirst, &[0_u8, 1, 2, 255]).unwrap();
    let address = bytes.device_ptr(gpu.stream()).0;
    // SAFETY: the tensor has these four bytes, and is not used while the view lives.
    let flags = unsafe { gpu.view_raw::<bool>(bytes.desc(), address) };
    let read = gpu.download(&flags).unwrap();
    assert_eq!(read.into_iter().map(u8::from).collect::<Vec<_>>(), [0, 1, 1, 1]);
    assert_eq!(
        gpu.download(&gpu.convert::<u8>(&flags, ChannelsFirst).unwrap()).unwrap(),
        [0, 1, 1, 1]
    );
    assert_eq!(gpu.download(&flags.narrow(1, 0..1).unwrap()).unwrap(), [false, true]);
}

#[test]
fn a_tensor_may_have_no_dimension_or_eight() {
    let gpu = shared();
    let (x, scalar) = pair::<f32>(&gpu, &[], ChannelsLast, 1);
    let y = gpu.add(&Activation::Tanh.forward(&gpu, &scalar).unwrap(), &scalar).unwrap();
    let tanh = reference::activation(Activation::Tanh, &x).unwrap();
    assert_close(&gpu, &y, &reference::add(&tanh, 1.0, &x).unwrap());

    for layout in LAYOUTS {
        let (x, tensor) = pair::<f32>(&gpu, &[2, 3, 1, 2, 3, 2, 1, 4], layout, 2);
        let y = Softmax::new(4).forward(&gpu, &tensor).unwrap();
        assert_close(&gpu, &y, &reference::softmax(Softmax::new(4), &x).unwrap());
        let (norm, mut weights) = (BatchNorm::new(), BatchNormWeights::new(&gpu, 3).unwrap());
        let [expected, ..] =
            reference::batch_norm_train(norm, &x, &mut NormWeights::new(3).unwrap()).unwrap();
        assert_close(&gpu, &norm.train(&gpu, &tensor, &mut weights).unwrap().0, &expected);
        assert_refused(Pool::max(1).forward(&gpu, &tensor), InvalidArgument, "3 at most");
    }
}

#[test]
fn every_operation_reads_a_broadcast_view() {
    let gpu = shared();
    let column = gpu.upload([2, 1, 1], ChannelsFirst, &[1.0_f32, -2.0]).unwrap();
    let view = column.broadcast_to([3, 2, 4, 4]).unwrap();
    let x = Array::download(&gpu, &view).unwrap();
    assert_eq!(x.values(), [[1.0; 16], [-2.0; 16]].concat().repeat(3));

    let (w, filter) = pair::<f32>(&gpu, &[4, 2, 3, 3], ChannelsFirst, 1);
    let (conv, pool) = (Conv::new().padding(1), Pool::average(3).padding(1));
    assert_close(
        &gpu,
        &conv.forward(&gpu, &view, &filter).unwrap(),
        &reference::conv(conv, &x, &w, None, None).unwrap(),
    );
    assert_close(&gpu, &pool.forward(&gpu, &view).unwrap(), &reference::pool(pool, &x).unwrap());
    assert_close(
        &gpu,
        &conv.backward_bias(&gpu, &view).unwrap(),
        &reference::conv_backward_bias(&x).unwrap(),
    );
    assert_refused(
        column.broadcast_to([3, 4, 4]),
        InvalidArgument,
        "dimension 0 is neither equal nor 1",
    );
    assert_refused(column.broadcast_to([4, 4]), InvalidArgument, "more dimensions");
}

#[test]
fn a_broadcast_description_cannot_be_made_writable() {
    let gpu = shared();
    let mut x = gpu.zeros::<f32>([2, 3], ChannelsFirst).unwrap();
    // Its span is its length, as that of a packed tensor is.
    let disguised = x.narrow(1, 0..1).unwrap().broadcast_to([2, 2]).unwrap().desc();
    let mut four = gpu.zeros::<f32>([4], ChannelsFirst).unwrap();
    assert_refused(four.view_as_mut(disguised), InvalidArgument, "broadcast");
    let mut buffer = gpu.stream().alloc_zeros::<f32>(4).unwrap();
    assert_refused(gpu.view_mut(disguised, &mut buffer), InvalidArgument, "cannot be written");
    gpu.view(disguised, &buffer).unwrap();
    assert_refused(x.view_as_mut(disguised), InvalidArgument, "broadcast");
}

#[test]
fn elementwise_operations_need_no_workspace_for_any_view() {
    let lease = shared();
    let gpu = lease.with_options(Options::new().workspace_limit(0));
    let (a, whole) = pair::<f16>(&gpu, &[2, 19, 8, 8], ChannelsLast, 1);
    let (b, row) = pair::<f16>(&gpu, &[8], ChannelsFirst, 2);
    let (mut target, misaligned) =
        (gpu.zeros::<f16>([2, 16, 8, 9], ChannelsFirst).unwrap(), whole.narrow(1, 3..19).unwrap());
    let mut y = target.narrow_mut(3, 1..9).unwrap();
    Activation::Silu.forward_into(&gpu, &misaligned, &mut y).unwrap();
    gpu.add_in_place(&mut y, 2.0, &row.broadcast_to([2, 16, 8, 8]).unwrap()).unwrap();

    let channels = a.values().chunks(19 * 64).flat_map(|image| &image[3 * 64..]);
    let x =
        Array::new([2, 16, 8, 8], ChannelsFirst, &channels.copied().collect::<Vec<_>>()).unwrap();
    let b = Array::new(x.dims(), ChannelsFirst, &b.values().repeat(256)).unwrap();
    let silu = reference::activation(Activation::Silu, &x).unwrap();
    assert_close(&gpu, &y, &reference::add(&silu, 2.0, &b).unwrap());
    drop(y);
    assert_eq!(gpu.download(&target.narrow(3, 0..1).unwrap()).unwrap(), [f16::ZERO; 256]);
}

#[test]
fn a_shared_tensor_is_read_from_any_thread_and_written_only_by_its_last_owner() {
    let gpu = shared();
    let host = AnyArray::new([1, 2, 2], ChannelsLast, &[1_i32, 2, 3, 4]).unwrap();
    let tensor = host.upload(&gpu, ChannelsLast).unwrap();
    assert_eq!(
        (tensor.data_type(), tensor.desc()),
        (DataType::I32, TensorDesc::new([1, 2, 2], ChannelsLast).unwrap())
    );
    assert_refused(tensor.downcast_ref::<f32>(), InvalidArgument, "does not hold f32");

    let (clone, handle) = (tensor.clone(), Cudnn::clone(&gpu));
    let tensor: AnyTensor = tensor.downcast::<i32>().unwrap_err();
    assert_eq!(
        thread::spawn(move || AnyArray::download(&handle, &clone).unwrap()).join().unwrap(),
        host
    );
    gpu.fill(&mut tensor.downcast::<u8>().unwrap_err().downcast::<i32>().unwrap(), 0.0).unwrap();
}

#[test]
fn the_interpreter_draws_the_very_masks_that_the_gpu_draws() {
    let (gpu, dropout, seed) = (shared(), Dropout::new(0.3), u64::MAX - 5);
    let mut net = Net::new();
    let x = net.input("x", DataType::F32, dims![2, 3, 7], ChannelsLast).unwrap();
    let mut state = net.state("seed", DataType::I64, [1]).unwrap();
    for name in ["first", "second"] {
        let outputs = net.add(dropout, [("x", x), ("generator", state)]).unwrap();
        net.output(name, outputs.get("mask").unwrap()).unwrap();
        state = outputs.get("generator").unwrap();
    }
    let (x, tensor) = pair::<f32>(&gpu, &[2, 3, 7], ChannelsLast, 1);
    let x = AnyArray::from(x).convert(DataType::F32).unwrap();
    let state = AnyArray::new([1], ChannelsFirst, &[seed.cast_signed()]).unwrap();
    let masks = net.interpret([("x", &x), ("seed", &state)]).unwrap();

    let mut generator = Generator::new(&gpu, seed).unwrap();
    for name in ["first", "second"] {
        let (_, mask) = dropout.forward(&gpu, &tensor, &mut generator).unwrap();
        assert_eq!(AnyArray::download(&gpu, &mask.into()).unwrap(), masks[name]);
    }
}
