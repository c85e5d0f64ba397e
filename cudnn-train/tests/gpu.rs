//! Whole runs of training on a GPU.

use std::collections::BTreeMap;

use cudnn_safe::{
    Activation, AnyArray, AnyTensor, BatchNorm, Collective, Conv, CrossEntropy, Cudnn, DataType,
    Element, Layout::ChannelsFirst, Linear, Net, Options, Pool, Reduce, bf16, dims, f16,
    net::Value,
};
use cudnn_train::{Forward, Init, Optimizer, Parameters, Trainer};

const NO_INPUTS: [(&str, &AnyTensor); 0] = [];

type Outcome = Result<(), Box<dyn std::error::Error + Send + Sync>>;

fn open() -> Cudnn {
    Cudnn::new(0).unwrap().with_options(Options::new().deterministic(true))
}

fn parameters() -> Parameters {
    let mut parameters = Parameters::new(1);
    parameters.add("conv.weight", [8, 2, 3, 3], Init::KaimingNormal).unwrap();
    parameters.add_batch_norm("bn", 8).unwrap();
    parameters.add_layer("fc", [2, 8]).unwrap();
    parameters
}

fn classifier<T: Element<Wide = f32>>(gpu: &Cudnn, forward: &Forward, dropout: f64) -> Outcome {
    let x = forward.input::<f32>("x", dims!["batch", 2, 4, 4], ChannelsFirst)?;
    let labels = forward.input::<i32>("labels", dims!["batch"], ChannelsFirst)?;
    let x = gpu.convert::<T>(&x, ChannelsFirst)?;
    let x = Conv::new().forward(gpu, &x, forward.parameter("conv.weight")?)?;
    let x = Activation::Relu.forward(gpu, &forward.batch_norm(BatchNorm::new(), "bn", &x)?)?;
    let x = forward.dropout(dropout, Pool::global_average().forward(gpu, &x)?)?;
    let fc = Linear::new().bias(forward.parameter("fc.bias")?);
    let logits = fc.forward(gpu, x.squeeze(3)?.squeeze(2)?, forward.parameter("fc.weight")?)?;
    Ok(forward.minimize(CrossEntropy::new().forward(gpu, &logits, &labels)?)?)
}

/// Four images, whose class is the channel that is brighter.
struct Batch([AnyTensor; 2]);

impl Batch {
    fn new(gpu: &Cudnn, seed: usize) -> Self {
        let noise = |at: usize| ((at * at + seed * 7) % 13) as f32 / 13.0;
        let pixel = |at: usize| noise(at) + if at / 32 % 2 == at / 16 % 2 { 1.0 } else { 0.0 };
        let x = gpu.upload([4, 2, 4, 4], ChannelsFirst, &Vec::from_iter((0..128).map(pixel)));
        Self([x.unwrap().into(), gpu.upload([4], ChannelsFirst, &[0, 1, 0, 1]).unwrap().into()])
    }

    fn inputs(&self) -> impl Iterator<Item = (&str, &AnyTensor)> {
        ["x", "labels"].into_iter().zip(&self.0)
    }
}

fn loss(gpu: &Cudnn, outputs: cudnn_train::Result<BTreeMap<String, AnyTensor>>) -> f32 {
    gpu.download(outputs.unwrap()["loss"].downcast_ref::<f32>().unwrap()).unwrap()[0]
}

fn assert_learns<T: Element<Wide = f32>>(optimizer: Optimizer) {
    let gpu = &open();
    let network = |forward: &Forward| classifier::<T>(gpu, forward, 0.0);
    let mut trainer = Trainer::new(gpu, &parameters(), optimizer, network).unwrap();
    let unseen = Batch::new(gpu, 100);
    let before = loss(gpu, trainer.evaluate(unseen.inputs()));
    for seed in 0..30 {
        trainer.step(Batch::new(gpu, seed).inputs()).unwrap();
    }
    let after = loss(gpu, trainer.evaluate(unseen.inputs()));
    assert!(before > 0.3 && after < 0.1, "the loss went from {before} to {after}");
}

#[test]
fn sgd_learns_in_f32() {
    assert_learns::<f32>(Optimizer::sgd(0.1, 0.9));
}

#[test]
fn adamw_learns_in_bf16() {
    assert_learns::<bf16>(Optimizer::adamw(0.05));
}

#[test]
fn adam_learns_in_f16_with_loss_scaling_and_clipping() {
    assert_learns::<f16>(Optimizer::adam(0.05).clip_norm(1.0));
}

#[test]
fn a_resumed_run_is_the_unbroken_one_bit_for_bit() {
    let (gpu, folder) = (&open(), tempfile::tempdir().unwrap());
    let [middle, unbroken, resumed] = ["middle", "a", "b"].map(|name| folder.path().join(name));
    let start = || {
        let network = |forward: &Forward| classifier::<f16>(gpu, forward, 0.25);
        Trainer::new(gpu, &parameters(), Optimizer::adamw(0.05).accumulate(2), network).unwrap()
    };
    let run_to = |trainer: &mut Trainer, end| {
        for seed in trainer.batches()..end {
            trainer.step(Batch::new(gpu, seed as usize).inputs()).unwrap();
        }
    };
    let mut first = start();
    first.set_learning_rate(0.02).unwrap();
    run_to(&mut first, 7);
    first.save(&middle).unwrap();
    first.evaluate(Batch::new(gpu, 0).inputs()).unwrap();
    run_to(&mut first, 12);
    first.save(&unbroken).unwrap();

    let mut second = start();
    second.resume(&middle).unwrap();
    let halfway = second.parameters().unwrap();
    run_to(&mut second, 12);
    second.save(&resumed).unwrap();
    assert_eq!(std::fs::read(resumed).unwrap(), std::fs::read(unbroken).unwrap());
    for (name, array) in second.parameters().unwrap().iter() {
        assert_ne!(array, halfway.get(name).unwrap(), "{name}");
    }
}

#[test]
fn frozen_parameters_and_statistics_stay_as_they_are() {
    let (gpu, mut before) = (&open(), parameters());
    before.freeze(|name| !name.starts_with("fc."));
    let network = |forward: &Forward| classifier::<f32>(gpu, forward, 0.0);
    let mut trainer = Trainer::new(gpu, &before, Optimizer::adamw(0.1), network).unwrap();
    trainer.step(Batch::new(gpu, 0).inputs()).unwrap();
    for (name, array) in trainer.parameters().unwrap().iter() {
        assert_eq!(array != before.get(name).unwrap(), name.starts_with("fc."), "{name}");
    }
}

/// The loss is the sum of a convolution, so a filter's gradient is the image.
fn summed_convolution() -> (Net, Value) {
    let mut net = Net::new();
    let x = net.input("x", DataType::F32, dims!["batch", 2, 1, 2], ChannelsFirst).unwrap();
    let w = net.constant(AnyArray::from_vec([1, 2, 1, 2], vec![1.0_f32; 4]).unwrap());
    let y = net.apply(Conv::new(), [("x", x), ("w", w)]).unwrap();
    let sum = net.apply(Reduce::sum(), [("x", y)]).unwrap();
    net.output("sum", sum).unwrap();
    (net, w)
}

#[test]
fn a_constant_of_a_net_is_trained_at_a_rate_that_changes_with_no_new_trace() {
    let (gpu, (mut net, w), mut parameters) = (&open(), summed_convolution(), Parameters::new(0));
    parameters.insert("w", &net.make_input("w", w).unwrap()).unwrap();
    let mut traces = 0;
    let mut trainer = Trainer::new(gpu, &parameters, Optimizer::sgd(1.0, 0.0), |forward| {
        traces += 1;
        let x = forward.input::<f32>("x", dims![1, 2, 1, 2], ChannelsFirst)?.into();
        let outputs = forward.call(&net, [("x", &x)])?;
        Ok(forward.minimize(outputs["sum"].downcast_ref::<f32>()?)?)
    })
    .unwrap();
    let x = gpu.upload([1, 2, 1, 2], ChannelsFirst, &[1.0_f32, 2.0, 3.0, 4.0]).unwrap();
    assert_eq!(loss(gpu, trainer.step([("x", &x)])), 10.0);
    trainer.set_learning_rate(0.5).unwrap();
    assert_eq!(loss(gpu, trainer.step([("x", &x)])), -20.0);
    let trained = trainer.parameters().unwrap();
    assert_eq!(trained.get("w").unwrap().values::<f32>().unwrap(), [-0.5, -2.0, -3.5, -5.0]);
    drop(trainer);
    assert_eq!(traces, 1);
}

#[test]
fn a_mistake_in_the_network_is_named_at_the_first_step() {
    let gpu = &open();
    type Network = fn(&Forward) -> cudnn_train::Result<()>;
    let mistakes: [(Network, _); 5] = [
        (|_| Ok(()), "`Forward::minimize`"),
        (|forward| forward.parameter::<f32>("fc.wait").map(drop), r#"no parameter "fc.wait""#),
        (|forward| forward.minimize(forward.parameter::<f32>("fc.bias")?), "does not use"),
        (
            |forward| {
                forward
                    .parameter::<f32>("fc.bias")
                    .and(forward.parameter::<f16>("fc.bias"))
                    .map(drop)
            },
            "was f32",
        ),
        (
            |forward| {
                forward
                    .minimize(forward.parameter::<f32>("fc.bias")?)
                    .and(forward.minimize(forward.parameter::<f32>("fc.bias")?))
            },
            "a loss already",
        ),
    ];
    for (network, says) in mistakes {
        let trainer = Trainer::new(gpu, &parameters(), Optimizer::adam(0.1), |f| Ok(network(f)?));
        let error = trainer.unwrap().step(NO_INPUTS).unwrap_err().to_string();
        assert!(error.contains(says), "{error}");
    }
}

#[test]
fn a_trace_gives_the_gradient_of_a_view_and_refuses_a_constant_or_several_losses() {
    let gpu = &open();
    let real = gpu.upload([3], ChannelsFirst, &[1.0_f32, 2.0, 3.0]).unwrap();
    let model = gpu.compile(|trace| {
        let w = trace.state("w", &real)?;
        let squares = cudnn_safe::Binary::Mul.forward(gpu, &w, &w)?;
        let loss = Reduce::sum().forward(gpu, &squares)?;
        assert!(trace.gradients(&loss, &[&real]).unwrap_err().to_string().contains("a constant"));
        assert!(trace.gradients(&squares, &[&w]).unwrap_err().to_string().contains("one number"));
        trace.gradients(&loss, &[&w.narrow(0, 1..3)?]).map(|mut gradients| gradients.remove(0))
    });
    let outputs = model.unwrap().run_named(gpu, NO_INPUTS).unwrap();
    assert_eq!(gpu.download(outputs["output"].downcast_ref::<f32>().unwrap()).unwrap(), [4.0, 6.0]);
}

#[test]
fn a_collective_of_one_rank_lays_its_parts_end_to_end_in_the_wide_type() {
    let gpu = &open();
    let x = gpu
        .upload([2, 3], ChannelsFirst, &[1.0, 2.0, 3.0, 4.0, 5.0, 6.0].map(bf16::from_f32))
        .unwrap();
    let parts = [x.select(0, 1).unwrap(), x.transpose(0, 1).unwrap()];
    let y = Collective::all_reduce().forward(gpu, &[&parts[0], &parts[1]]).unwrap();
    assert_eq!(gpu.download(&y).unwrap(), [4.0_f32, 5.0, 6.0, 1.0, 4.0, 2.0, 5.0, 3.0, 6.0]);
    assert_eq!((gpu.rank(), gpu.world_size()), (0, 1));
}
