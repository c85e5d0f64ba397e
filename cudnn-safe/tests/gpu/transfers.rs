//! Pinned buffers, and copies that wait and that do not.

use std::{
    mem,
    pin::Pin,
    sync::{Arc, mpsc},
    task::{Context, Poll, Wake, Waker},
    time::Duration,
};

use cudnn_safe::{
    Cudnn, ErrorKind,
    Layout::{ChannelsFirst, ChannelsLast},
    Tensor, TensorDesc, Transfer,
};

use crate::fixture::{Hold, assert_refused, exclusive, open, shared};

/// Counts of `i32` that go on the handle's stream, and on a stream of their own.
const SMALL: usize = 1000;
const LARGE: usize = 70_000;

fn counting(len: usize, from: i32) -> Vec<i32> {
    (from..).take(len).collect()
}

fn start_upload(gpu: &Cudnn, values: &[i32]) -> (Tensor<i32>, Transfer<i32>) {
    gpu.upload_async([values.len()], ChannelsFirst, gpu.pin(values).unwrap()).unwrap()
}

#[test]
fn values_of_any_size_make_the_round_trip_through_pinned_memory() {
    let gpu = shared();
    for len in [0, 1, SMALL, LARGE] {
        let values = counting(len, 7);
        let (x, upload) = start_upload(&gpu, &values);
        assert!(*gpu.download_async(&x).unwrap().wait().unwrap() == values, "{len}");
        assert!(*upload.wait().unwrap() == values, "{len}");
        // This takes the memory of a buffer that was just dropped.
        let mut pinned = gpu.pinned_zeros::<i32>(len).unwrap();
        assert!(*pinned == vec![0; len], "{len}");
        gpu.download_into(&x, &mut pinned).unwrap();
        assert!(*pinned == values, "{len}");
    }
    assert_eq!(gpu.allocated_bytes(), 0);
}

#[test]
fn a_copy_that_threads_share_is_whole_in_both_directions() {
    let (gpu, values) = (shared(), counting((5 << 20) + 3, 1));
    for source in [&values[..], &gpu.pin(&values).unwrap()] {
        let x = gpu.upload([values.len()], ChannelsFirst, source).unwrap();
        assert!(gpu.download(&x).unwrap() == values);
        let mut framed = vec![-1; values.len() + 2];
        gpu.download_into(&x, &mut framed[1..=values.len()]).unwrap();
        assert!(framed == [&[-1], &values[..], &[-1]].concat());
    }
}

#[test]
fn a_view_with_gaps_is_downloaded_in_the_order_of_its_layout() {
    let gpu = shared();
    let x = gpu.upload([1, 3, 2], ChannelsLast, &counting(6, 0)).unwrap();
    let (view, mut values) = (x.narrow(1, 1..3).unwrap(), [0; 4]);
    gpu.download_into(&view, &mut values).unwrap();
    assert_eq!(values, [1, 2, 4, 5]);
    assert_eq!(*gpu.download_async(&view).unwrap().wait().unwrap(), values);
}

#[test]
fn any_byte_but_zero_arrives_as_true() {
    let gpu = shared();
    let address = gpu.stream().clone_htod(&[0_u8, 1, 2, 255]).unwrap().leak();
    // SAFETY: these are four bytes on the handle's stream, which are never freed.
    let x = unsafe { gpu.view_raw::<bool>(TensorDesc::new([4], ChannelsFirst).unwrap(), address) };
    let mut values = [false; 4];
    gpu.download_into(&x, &mut values).unwrap();
    for values in [&values[..], &gpu.download_async(&x).unwrap().wait().unwrap()] {
        assert_eq!(Vec::from_iter(values.iter().map(|&value| u8::from(value))), [0, 1, 1, 1]);
    }
}

#[test]
fn unsanitized_an_upload_overlaps_earlier_work() {
    let (gpu, values) = (exclusive(), counting(LARGE, 0));
    // The first use makes the stream and grows the pool, which may wait for the GPU.
    let ((_, first), pinned) = (start_upload(&gpu, &values), gpu.pin(&values).unwrap());
    first.wait().and_then(|_| gpu.synchronize()).unwrap();
    let hold = Hold::new(&gpu);
    let (x, upload) = gpu.upload_async([LARGE], ChannelsFirst, pinned).unwrap();
    upload.wait().unwrap();
    assert!(hold.release(), "the upload waited for the stream");
    assert!(gpu.download(&x).unwrap() == values);
}

#[test]
fn unsanitized_a_download_keeps_its_values_and_its_memory_whatever_follows_it() {
    let gpu = exclusive();
    for len in [SMALL, LARGE] {
        let values = counting(len, 1);
        let mut x = gpu.upload([len], ChannelsFirst, &values).unwrap();
        // Loading a kernel and pinning memory may wait for the GPU.
        gpu.fill(&mut gpu.zeros::<i32>([len], ChannelsFirst).unwrap(), 5.0).unwrap();
        drop([(); 4].map(|()| gpu.download_async(&x).unwrap()).map(|each| each.wait().unwrap()));

        let hold = Hold::new(&gpu);
        let [kept, dropped, leaked] = [(); 3].map(|()| gpu.download_async(&x).unwrap());
        let was_done = kept.is_done();
        drop(dropped);
        // A large one would keep the GPU's pool and caches alive, for the tests that measure those.
        if len == SMALL {
            mem::forget(leaked);
        }
        let bystander = gpu.pinned_zeros::<i32>(len).unwrap();
        gpu.fill(&mut x, 5.0).unwrap();
        drop(x);
        assert!(hold.release() && !was_done, "{len}: something waited for the stream");

        assert!(*kept.wait().unwrap() == values, "{len}: later work reached the download");
        gpu.stream().context().synchronize().unwrap();
        assert!(*bystander == vec![0; len], "{len}: a dropped download wrote to a new buffer");
    }
}

#[test]
fn a_loop_that_never_waits_gets_every_answer_even_after_its_handle_is_gone() {
    let (_lease, gpu) = (shared(), open());
    let round = |round| {
        let (x, _) = start_upload(&gpu, &counting(LARGE, round));
        gpu.download_async(&x).unwrap()
    };
    let downloads = Vec::from_iter((0..40).map(round));
    drop(gpu);
    for (round, download) in (0..).zip(downloads) {
        assert!(*download.wait().unwrap() == counting(LARGE, round), "{round}");
    }
}

#[test]
fn unsanitized_the_task_that_polled_last_is_woken() {
    struct Signal(mpsc::Sender<()>);

    impl Wake for Signal {
        fn wake(self: Arc<Self>) {
            self.0.send(()).unwrap();
        }
    }

    let (gpu, (sender, wakes)) = (exclusive(), mpsc::channel());
    let (waker, values) = (Waker::from(Arc::new(Signal(sender))), counting(SMALL, 3));
    let (x, upload) = start_upload(&gpu, &values);
    drop(upload.wait().unwrap());
    let hold = Hold::new(&gpu);
    let mut download = gpu.download_async(&x).unwrap();
    let mut poll = |waker| Pin::new(&mut download).poll(&mut Context::from_waker(waker));
    assert!(poll(Waker::noop()).is_pending() && poll(&waker).is_pending());
    assert!(wakes.try_recv().is_err() && hold.release());
    wakes.recv_timeout(Duration::from_secs(20)).unwrap();
    assert!(matches!(poll(&waker), Poll::Ready(Ok(buffer)) if *buffer == values));
    assert!(matches!(poll(&waker), Poll::Ready(Err(_))));
}

#[test]
fn transfers_that_do_not_fit_are_refused() {
    let (gpu, invalid) = (shared(), ErrorKind::InvalidArgument);
    let x = gpu.upload([4], ChannelsFirst, &counting(4, 0)).unwrap();
    let upload = |len| gpu.upload_async([4], ChannelsFirst, gpu.pinned_zeros::<i32>(len)?);
    assert_refused(upload(3), invalid, "3");
    assert_refused(gpu.download_into(&x, &mut [0; 5]), invalid, "5");
    assert_refused(open().download_async(&x), invalid, "another stream");
    assert_refused(gpu.pinned_zeros::<f64>(usize::MAX), ErrorKind::OutOfMemory, "cannot pin");
    assert_refused(gpu.record(|| upload(4)), ErrorKind::Recording, "recorded");
    assert_refused(gpu.record(|| gpu.download_async(&x)), ErrorKind::Recording, "recorded");
}
