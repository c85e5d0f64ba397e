//! From a valid file to a net.

use cudnn_onnx::{ErrorKind, OnnxFile};
use cudnn_safe::{AnyArray, Net};

use crate::writer::{F32, I64, floats, graph, ints, node, sample};

pub(crate) fn operations(net: &Net) -> Vec<&str> {
    net.nodes().iter().map(|node| node.operation().name()).collect()
}

pub(crate) fn output(net: &Net, dims: &[usize], x: &[f32]) -> AnyArray {
    let x = AnyArray::from_vec(dims, x.to_vec()).unwrap();
    net.interpret([("x", &x)]).unwrap().remove("y").unwrap()
}

#[test]
fn shapes_functions_and_branches_leave_only_the_work_on_the_data() {
    let file = OnnxFile::from_bytes(sample().0).unwrap();
    for batch in [1, 3] {
        let net = file.net([("batch", batch)]).unwrap();
        assert_eq!(operations(&net).len(), 5, "{net}");
        let y = output(&net, &[batch, 1, 2, 4], &vec![0.0; batch * 8]);
        assert_eq!(y, AnyArray::from_vec([batch, 12], vec![1_f32 / 12.0; batch * 12]).unwrap());
    }
}

#[test]
fn every_net_has_the_weights_of_the_file_and_not_copies() {
    let weights = floats("y", &[1000], &[0.5; 1000]);
    let file = graph(&[]).initializer(weights).load().unwrap();
    let [a, b] = [(); 2].map(|()| file.net([]).unwrap().interpret([]).unwrap());
    assert!(std::ptr::eq(a["y"].values::<f32>().unwrap(), b["y"].values().unwrap()));
}

#[test]
fn work_on_weights_is_left_to_the_net() {
    let graph = graph(&["t = Transpose w", "y = MatMul x t"]).input("x", F32, "1 40");
    let file = graph.initializer(floats("w", &[30, 40], &[0.5; 1200])).load().unwrap();
    assert_eq!(operations(&file.net([]).unwrap()), ["permute", "matmul"]);
}

#[test]
fn a_shape_may_come_from_a_large_constant() {
    let nodes = ["ones = Expand one long", "count = ReduceSum ones", "y = Expand x count"];
    let graph = graph(&nodes).initializer(ints("one", &[1])).initializer(ints("long", &[5000]));
    let net = graph.input("x", F32, "1").load().unwrap().net([]).unwrap();
    assert_eq!(output(&net, &[1], &[2.0]).dims(), [5000]);
}

#[test]
fn a_real_signal_needs_no_last_dimension_and_is_exactly_real_at_nyquists_frequency() {
    let graph = graph(&["y = STFT x step"]).input("x", F32, "1 4").initializer(ints("step", &[4]));
    let y = output(&graph.load().unwrap().net([]).unwrap(), &[1, 4], &[1.0, 2.0, 4.0, 8.0]);
    assert_eq!(y.dims(), [1, 1, 3, 2]);
    assert_eq!(y.values::<f32>().unwrap(), [15.0, 0.0, -3.0, 6.0, -5.0, 0.0]);
}

#[test]
fn a_missing_unknown_or_wrong_size_is_named() {
    let graph = graph(&["y = Add x z"]).input("x", F32, "batch 3").input("z", F32, "-1 ?");
    let file = graph.load().unwrap();
    let error = |result: cudnn_onnx::Result<Net>| result.unwrap_err().to_string();
    assert!(error(file.net([])).contains(r#"needs a size for its dimension "batch""#));
    assert!(error(file.net([("time", 1)])).contains(r#"no input has a dimension "time""#));
    assert!(error(file.net([("batch", 1)])).contains("give its whole shape"));
    assert!(error(file.net_for_shapes([("x", [2, 4])])).contains("cannot be [2, 4]"));
    assert!(error(file.net_for_shapes([("x", [2, 3]), ("z", [5, 3])])).starts_with(r#"Add "y""#));
    assert_eq!(operations(&file.net_for_shapes([("x", [2, 3]), ("z", [1, 3])]).unwrap()).len(), 1);
}

#[test]
fn an_input_that_decides_a_shape_must_be_made_a_constant() {
    let graph = graph(&["y = Reshape x to"]).input("x", F32, "6").input("to", I64, "2");
    let file = graph.load().unwrap();
    assert_eq!(Vec::from_iter(file.shape_inputs().iter().map(|input| input.name())), ["to"]);
    assert_eq!(file.unsupported(), []);
    assert!(file.net([]).unwrap_err().to_string().contains("with_constant"));

    let file = file.with_constant("to", AnyArray::from_vec([2], vec![3_i64, -1]).unwrap()).unwrap();
    assert_eq!(output(&file.net([]).unwrap(), &[6], &[0.0; 6]).dims(), [3, 2]);
}

#[test]
fn all_that_cannot_run_is_listed_at_once_whether_or_not_the_sizes_are_given() {
    let nodes = ["a = NonZero x", "b = QuantizeLinear x x", "c = Loop a b", "y = Mystery c"];
    let file = graph(&nodes).input("x", F32, "batch 100").load().unwrap();
    for error in [file.net([]).unwrap_err(), file.net([("batch", 1)]).unwrap_err()] {
        assert_eq!(error.kind(), ErrorKind::Unsupported);
        let listed = error.unsupported().iter().map(|node| (node.operator(), node.node()));
        let all = [("NonZero", "a"), ("QuantizeLinear", "b"), ("Loop", "c"), ("Mystery", "y")];
        assert_eq!(Vec::from_iter(listed), all);
    }
}

#[test]
fn a_node_that_nothing_needs_or_in_a_branch_that_is_not_taken_need_not_be_supported() {
    let branches = node("y = If flag")
        .with_graph("then_branch", graph(&["y = Neg x"]))
        .with_graph("else_branch", graph(&["y = Mystery x"]));
    let graph = graph(&["unused = Loop x", "flag = Equal one one"]).node(branches);
    let file = graph.initializer(ints("one", &[1])).input("x", F32, "1").load().unwrap();
    assert_eq!(output(&file.net([]).unwrap(), &[1], &[2.0]).values::<f32>().unwrap(), [-2.0]);
}

#[test]
fn a_chain_of_20_000_nodes_in_reverse_order_is_read() {
    let links = (1..20_000).rev().map(|index| node(&format!("v{index} = Neg v{}", index - 1)));
    let graph = links.fold(graph(&["y = Neg v19999"]), |graph, link| graph.node(link));
    let file = graph.input("v0", F32, "4").load().unwrap();
    assert_eq!(file.net([]).unwrap().nodes().len(), 20_000);
}

#[test]
fn names_stay_text_in_a_drawing() {
    let name = "\"];x[URL=\\N&lt;\n\u{1b}";
    let file = graph(&[&format!("y = Relu {name}")]).input(name, F32, "1").load().unwrap();
    let label = r#"input0 [label="\"\\\"];x[URL=\\\\N&amp;lt;\\n\\u{1b}\": f32 [1]"];"#;
    assert_eq!(file.to_dot().lines().nth(1).unwrap().trim(), label);
}
