use cudnn_safe::{AnyArray, CompileOptions, DataType, Layout, Net};

use super::{GROWTH_INTERVAL, Gradient, accumulation, update};
use crate::{
    Init, Optimizer, Parameters,
    state::{Arrays, GROWTH_TRACKER, LEARNING_RATE, LOSS_SCALE, Setup, WEIGHTS},
};

/// The weights that `torch.optim` and `clip_grad_norm_` leave after [`six_batches`], in `f64`.
const PYTORCH: &[(Optimizer, [f64; 3])] = &[
    (Optimizer::sgd(0.1, 0.0), [0.80250000, -2.01250000, 0.78250000]),
    (Optimizer::sgd(0.1, 0.9).weight_decay(0.1), [0.58134783, -1.94267438, 1.17470930]),
    (Optimizer::nesterov(0.1, 0.8).weight_decay(0.1), [0.43713480, -1.86384027, 1.21614563]),
    (Optimizer::sgd(0.1, 0.9).clip_norm(1.4), [0.71831885, -2.17372764, 1.22110121]),
    (Optimizer::sgd(0.1, 0.9).accumulate(3), [0.94266667, -2.01675000, 0.58525000]),
    (Optimizer::adam(0.1), [0.98249729, -2.27737621, 0.91069750]),
    (Optimizer::adam(0.1).betas(0.0, 0.5).epsilon(0.1), [0.81608538, -2.00301904, 0.83259201]),
    (Optimizer::adam(0.1).weight_decay(0.1), [0.95469034, -2.10486900, 0.90589363]),
    (Optimizer::adamw(0.1), [0.97764874, -2.26745954, 0.90756424]),
    (Optimizer::adamw(0.1).clip_norm(0.5).accumulate(2), [0.89964378, -2.14534064, 0.70589707]),
];

const WIDE: Gradient = Gradient { data_type: DataType::F32, position: 0 };

/// An optimiser on the interpreter, for one parameter `w`.
struct Run {
    setup: Setup,
    state: Arrays,
}

impl Run {
    fn new(optimizer: Optimizer) -> Self {
        let mut parameters = Parameters::new(0);
        parameters.insert("w", &AnyArray::from_vec([3], vec![1.0, -2.0, 0.5]).unwrap()).unwrap();
        let setup = Setup::new(&parameters, optimizer, 1).unwrap();
        let state = first_state(&setup);
        Self { setup, state }
    }

    fn apply(&mut self, net: &Net, gradient: [f32; 3]) {
        self.state.insert("w".into(), AnyArray::from_vec([3], gradient.into()).unwrap());
        self.state = interpret(net, &self.state);
    }

    fn get(&self, name: &str) -> Vec<f64> {
        self.state[name].to_vec(Layout::ChannelsFirst)
    }

    fn set(&mut self, name: &str, value: f64) {
        let array = AnyArray::from_vec([], vec![value]).unwrap();
        self.state.insert(name.into(), array.convert(self.state[name].data_type()).unwrap());
    }
}

fn first_state(setup: &Setup) -> Arrays {
    let zeros = setup.optimizer_state().into_iter().map(|(name, data_type, dims)| {
        let zeros = AnyArray::from_vec(&dims, vec![0; dims.iter().product()]).unwrap();
        (name.into(), zeros.convert(data_type).unwrap())
    });
    zeros.chain(setup.initial().unwrap()).collect()
}

fn interpret(net: &Net, arrays: &Arrays) -> Arrays {
    let net = net.optimize(&CompileOptions::new()).unwrap();
    net.interpret(arrays.iter().map(|(name, array)| (&**name, array))).unwrap()
}

fn six_batches(optimizer: Optimizer, scaled: bool) -> Vec<f64> {
    let mut run = Run::new(optimizer);
    let scale = if scaled { run.get(LOSS_SCALE)[0] as f32 } else { 1.0 };
    for batch in 0..6 {
        if batch == 4 {
            run.set(LEARNING_RATE, 0.03);
        }
        let net = match (batch + 1) % optimizer.batches {
            0 => update(&run.setup, &[WIDE], scaled),
            _ => accumulation(&run.setup, &[WIDE]),
        };
        let gradient = [0, 1, 2].map(|at| (((batch * 3 + at) * 7 % 11) as f32 - 5.0) / 4.0);
        run.apply(&net.unwrap(), gradient.map(|x| x * scale));
    }
    run.get(WEIGHTS)
}

#[test]
fn each_optimizer_agrees_with_pytorch_with_and_without_loss_scaling() {
    for &(optimizer, wanted) in PYTORCH {
        for scaled in [false, true] {
            let actual = six_batches(optimizer, scaled);
            let is_near = actual.iter().zip(wanted).all(|(x, wanted)| (x - wanted).abs() < 1e-6);
            assert!(is_near, "{optimizer:?} gives {actual:?}, and not {wanted:?}");
        }
    }
}

#[test]
fn an_overflow_only_halves_the_loss_scale_and_a_long_calm_doubles_it() {
    for optimizer in [Optimizer::adamw(0.1).accumulate(2), Optimizer::sgd(0.1, 0.9).clip_norm(1.0)]
    {
        let mut run = Run::new(optimizer);
        let (net, before) = (update(&run.setup, &[WIDE], true).unwrap(), run.state.clone());
        run.set(GROWTH_TRACKER, (GROWTH_INTERVAL - 1) as f64);
        run.apply(&net, [1.0, f32::INFINITY, 1.0]);
        run.apply(&net, [1.0, 1.0, f32::NAN]);
        assert_eq!(run.get(LOSS_SCALE), [16384.0]);
        run.set(LOSS_SCALE, 65536.0);
        assert_eq!(run.state, before);

        run.set(GROWTH_TRACKER, (GROWTH_INTERVAL - 2) as f64);
        for wanted in [[65536.0, 1999.0], [131072.0, 0.0]] {
            run.apply(&net, [1.0; 3]);
            assert_eq!([run.get(LOSS_SCALE)[0], run.get(GROWTH_TRACKER)[0]], wanted);
        }
    }
}

#[test]
fn each_gradient_reaches_its_own_elements_whatever_its_type_and_layout() {
    let (mut parameters, mut gradients) = (Parameters::new(0), Arrays::new());
    for (name, dims) in
        [("odd", &[3][..]), ("filter", &[2, 4, 3, 2]), ("scale", &[8]), ("one", &[])]
    {
        parameters.add(name, dims, Init::Constant(0.0)).unwrap();
        let values = Vec::from_iter((0..dims.iter().product()).map(|at| (at + name.len()) as f32));
        gradients.insert(name.into(), AnyArray::from_vec(dims, values).unwrap());
    }
    let types = [DataType::F16, DataType::F32, DataType::F16, DataType::F16];
    let mut positions = 0..;
    let arrivals =
        types.map(|data_type| Gradient { data_type, position: positions.next().unwrap() });
    // On the interpreter, the other ranks add nothing to the mean.
    for ranks in [1, 4] {
        let setup = Setup::new(&parameters, Optimizer::sgd(1.0, 0.0), ranks).unwrap();
        let mut arrays = first_state(&setup);
        for (slot, data_type) in setup.flat.slots.iter().zip(types) {
            arrays.insert(slot.name.clone(), gradients[&slot.name].convert(data_type).unwrap());
        }
        let after = interpret(&update(&setup, &arrivals, false).unwrap(), &arrays);
        let after = setup.unpack(after).unwrap();
        for (name, gradient) in &gradients {
            let wanted = gradient.values::<f32>().unwrap().iter().map(|x| -x / ranks as f32);
            assert_eq!(after[name].values::<f32>().unwrap(), Vec::from_iter(wanted), "{name}");
        }
    }
}

#[test]
fn a_parameter_with_factors_moves_as_it_would_with_an_optimizer_of_its_own() {
    let moved = |parameters: &Parameters, optimizer| {
        let setup = Setup::new(parameters, optimizer, 1).unwrap();
        let net = update(&setup, &[WIDE; 2], false).unwrap();
        let gradients = ["a", "b"].map(|name| (name.into(), parameters.arrays[name].clone()));
        let step = |state: Arrays, _| {
            interpret(&net, &state.into_iter().chain(gradients.clone()).collect())
        };
        setup.unpack((0..2).fold(first_state(&setup), step)).unwrap()
    };
    let mut plain = Parameters::new(0);
    ["a", "b"].iter().for_each(|name| plain.add(name, [4], Init::Normal(1.0)).unwrap());
    let mut grouped = plain.clone();
    grouped.scale_learning_rate(|name, _| if name == "b" { 0.5 } else { 1.0 });
    grouped.scale_weight_decay(|name, _| if name == "b" { 0.0 } else { 1.0 });
    for rule in [|rate| Optimizer::nesterov(rate, 0.9), Optimizer::adam, Optimizer::adamw] {
        let actual = moved(&grouped, rule(0.25).weight_decay(0.5));
        for (name, rate, decay) in [("a", 0.25, 0.5), ("b", 0.125, 0.0)] {
            let wanted = &moved(&plain, rule(rate).weight_decay(decay))[name];
            let pairs = actual[name].values::<f32>().unwrap().iter().zip(wanted.values().unwrap());
            pairs.for_each(|(x, y): (_, &f32)| assert!((x - y).abs() < 1e-6, "{name}: {x}, {y}"));
        }
    }
    grouped.scale_learning_rate(|_, _| -1.0);
    assert!(Setup::new(&grouped, Optimizer::adam(0.1), 1).is_err());
}

#[test]
fn an_update_passes_over_the_parameters_once_for_each_vector_of_state() {
    for (optimizer, passes) in [(Optimizer::sgd(0.1, 0.9), 2), (Optimizer::adamw(0.1), 3)] {
        let net = update(&Run::new(optimizer.clip_norm(1.0)).setup, &[WIDE], true).unwrap();
        let net = net.optimize(&CompileOptions::new()).unwrap();
        let work = net.nodes().iter().filter(|node| {
            let is_vector = net.desc(node.outputs().first()).unwrap().unwrap().dims() == [3];
            is_vector && !["reshape", "concat", "assign"].contains(&node.operation().name())
        });
        assert_eq!(work.count(), passes, "{net}");
    }
}

#[test]
fn settings_out_of_range_are_refused() {
    let adam = Optimizer::adam(0.1);
    for optimizer in [
        Optimizer::sgd(f64::NAN, 0.0),
        Optimizer::sgd(0.1, -0.1),
        adam.betas(0.9, 1.0),
        adam.epsilon(-1.0),
        adam.weight_decay(f64::INFINITY),
        adam.clip_norm(-1.0),
        adam.accumulate(0),
    ] {
        assert!(optimizer.check().is_err(), "{optimizer:?}");
    }
}
