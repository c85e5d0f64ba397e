//! A file's weights as inputs, which have gradients.

use std::collections::BTreeMap;

use cudnn_onnx::OnnxFile;
use cudnn_safe::{AnyArray, DataType, Net, bf16};

use crate::writer::{F32, floats, graph, node};

/// The mean squared error of a layer, with each kind of initializer that is no weight.
fn regression() -> OnnxFile {
    let nodes = [
        "wide = Resize x  scales",
        "normal = BatchNormalization wide scale shift mean variance",
        "product = MatMul normal w",
        "error = Sub product target",
        "square = Pow error two",
    ];
    let vectors = [("scale", 1.0), ("shift", 0.0), ("mean", 0.5), ("variance", 2.0), ("idle", 0.0)];
    let graph = graph(&nodes)
        .node(node("y = ReduceMean square").with_int("keepdims", 0))
        .initializer(floats("scales", &[3], &[1.0, 1.0, 2.0]))
        .initializer(floats("w", &[2], &[0.25, -0.5]))
        .initializer(floats("two", &[], &[2.0]))
        .input("x", F32, "4 1 1")
        .input("target", F32, "4 1");
    let graph =
        vectors.iter().fold(graph, |graph, &(name, x)| graph.initializer(floats(name, &[1], &[x])));
    graph.load().unwrap()
}

fn types(net: &Net) -> Vec<(&str, DataType)> {
    net.named_inputs().map(|(name, x)| (name, net.data_type(x).unwrap())).collect()
}

#[test]
fn only_weights_become_inputs_and_in_the_precision_of_the_net() {
    let file = regression().precision::<bf16>();
    assert_eq!(types(&file.net([]).unwrap()).len(), 2);
    let weights = ["w", "scale", "shift"].map(|name| (name, DataType::Bf16));
    assert_eq!(types(&file.with_weights_as_inputs().net([]).unwrap())[2..], weights);
}

#[test]
fn gradient_descent_on_the_weights_fits_a_line() {
    let file = regression();
    let x = AnyArray::from_vec([4, 1, 1], vec![-1.0_f32, 0.0, 1.0, 2.0]).unwrap();
    let target = AnyArray::from_vec([4, 1], vec![-1.0_f32, 1.0, 3.0, 5.0]).unwrap();
    let data = [("x", &x), ("target", &target)];
    let untrained = file.net([]).unwrap().interpret(data).unwrap().remove("y").unwrap();

    let mut weights =
        BTreeMap::from_iter(file.weights().into_iter().map(|(name, w)| (name, w.clone())));
    let mut net = file.clone().with_weights_as_inputs().net([]).unwrap();
    let inputs = BTreeMap::from_iter(net.named_inputs().map(|(name, x)| (name.to_owned(), x)));
    let loss = net.nodes().last().unwrap().outputs().first();
    let one = net.constant(AnyArray::from_vec([], vec![1.0_f32]).unwrap());
    let values = Vec::from_iter(weights.keys().map(|&name| inputs[name]));
    for (name, gradient) in weights.keys().zip(net.gradients(loss, one, &values).unwrap()) {
        net.output(name, gradient).unwrap();
    }

    let mut step = || {
        let outputs =
            net.interpret(weights.iter().map(|(&name, w)| (name, w)).chain(data)).unwrap();
        for (&name, w) in &mut weights {
            let pairs =
                w.values::<f32>().unwrap().iter().zip(outputs[name].values::<f32>().unwrap());
            *w =
                AnyArray::from_vec(w.dims(), pairs.map(|(w, dw)| w - 0.03 * dw).collect()).unwrap();
        }
        outputs["y"].values::<f32>().unwrap()[0]
    };
    let losses = Vec::from_iter((0..100).map(|_| step()));
    assert_eq!(losses[0], untrained.values::<f32>().unwrap()[0]);
    assert!(losses[0] > 1.0 && losses[99] < 1e-4, "{losses:?}");
}
