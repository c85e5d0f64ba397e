//! The compiler's passes: that each fires, that it leaves near misses alone, and that the values
//! stay the same.

mod activations;
mod attention;
mod batch_norm;
mod common_subexpressions;
mod fold_constants;
mod fold_scales;
mod fuse_batch_norms;
mod fuse_elementwise;
mod fuse_epilogues;
mod fuse_norm_sums;
mod fuse_prologues;
mod fuse_reductions;
mod join_slices;
mod large_nets;
mod layouts;
mod linear;
mod merge_products;
mod nest_concats;
mod norms;
mod pad_channels;
mod pool_first;
mod simplify;
mod small_products;
mod softmax;
mod widening;

use std::cell::RefCell;

use cudnn_safe::{
    Activation, AnyArray, BatchNorm, Binary, Compare, CompileOptions, DataType, Net, Unary, Where,
    net::{AnyOperation, Convert, Node, Permute, Reshape, Value},
    reference::Array,
};

use crate::{FIRST, any};

/// A net, with an array for each input and state. Its methods take `&self`, so that calls nest.
struct Case {
    /// That of the inputs and the constants, unless they are given as arrays.
    data_type: DataType,
    net: RefCell<Net>,
    inputs: RefCell<Vec<(String, AnyArray)>>,
    /// Numbers the names and the seeds.
    count: RefCell<usize>,
}

impl Case {
    fn new(data_type: DataType) -> Self {
        Self { data_type, net: Net::new().into(), inputs: Vec::new().into(), count: 0.into() }
    }

    /// A case whose one output `build` gives.
    fn of(data_type: DataType, build: impl FnOnce(&Self) -> Value) -> Self {
        let case = Self::new(data_type);
        case.output(build(&case));
        case
    }

    /// New values from −2 to 2.
    fn noise(&self, dims: &[usize]) -> AnyArray {
        any(dims, self.next()).convert(self.data_type).unwrap()
    }

    fn array(&self, dims: &[usize], values: &[f64]) -> AnyArray {
        AnyArray::new(dims, FIRST, values).unwrap().convert(self.data_type).unwrap()
    }

    fn input(&self, dims: &[usize]) -> Value {
        self.given(self.noise(dims))
    }

    /// An input that will hold `array`.
    fn given(&self, array: AnyArray) -> Value {
        let name = format!("x{}", self.next());
        let x = crate::input(&mut self.net.borrow_mut(), &name, array.data_type(), array.dims());
        self.inputs.borrow_mut().push((name, array));
        x
    }

    /// State that will start as `array`.
    fn state(&self, array: AnyArray) -> Value {
        let name = format!("state{}", self.next());
        let state = self.net.borrow_mut().state(&name, array.data_type(), array.dims()).unwrap();
        self.inputs.borrow_mut().push((name, array));
        state
    }

    fn constant(&self, array: AnyArray) -> Value {
        self.net.borrow_mut().constant(array)
    }

    fn weight(&self, dims: &[usize]) -> Value {
        self.constant(self.noise(dims))
    }

    fn scalar(&self, value: f64) -> Value {
        self.constant(self.array(&[], &[value]))
    }

    #[track_caller]
    fn apply<'a>(
        &self,
        operation: impl Into<AnyOperation>,
        inputs: impl IntoIterator<Item = (&'a str, Value)>,
    ) -> Value {
        self.net.borrow_mut().apply(operation, inputs).unwrap()
    }

    /// Applies an operation that takes `x`.
    #[track_caller]
    fn unary(&self, operation: impl Into<AnyOperation>, x: Value) -> Value {
        self.apply(operation, [("x", x)])
    }

    /// Applies an operation that takes `a` and `b`.
    #[track_caller]
    fn binary(&self, operation: impl Into<AnyOperation>, a: Value, b: Value) -> Value {
        self.apply(operation, [("a", a), ("b", b)])
    }

    /// `function(x, number)`, with the number in the type of `x`.
    fn with(&self, function: Binary, x: Value, number: f64) -> Value {
        let data_type = self.net.borrow().data_type(x).unwrap();
        let number = AnyArray::new([], FIRST, &[number]).unwrap().convert(data_type).unwrap();
        self.binary(function, x, self.constant(number))
    }

    fn cast(&self, x: Value, data_type: DataType) -> Value {
        self.unary(Convert::new(data_type, FIRST), x)
    }

    fn reshape(&self, x: Value, dims: &[usize]) -> Value {
        self.unary(Reshape::new(dims), x)
    }

    fn permute(&self, x: Value, order: &[usize]) -> Value {
        self.unary(Permute::new(order), x)
    }

    fn choose(&self, condition: Value, a: Value, b: Value) -> Value {
        self.apply(Where, [("condition", condition), ("a", a), ("b", b)])
    }

    /// An input with zeros, infinities, NaN and what overflows `f16` when it is squared.
    fn extremes(&self) -> Value {
        let magnitudes = [0.0, 0.3, 1.0, 2.9, 7.0, 300.0, f64::INFINITY, f64::NAN];
        self.given(self.array(&[2, 8], &[magnitudes, magnitudes.map(|x| -x)].concat()))
    }

    /// Overwrites `state`, a vector, as a training step does, and returns its new value.
    fn update(&self, state: Value) -> Value {
        let channels = self.net.borrow().desc(state).unwrap().unwrap().len();
        let inputs = [
            ("x", self.input(&[3, channels])),
            ("scale", self.weight(&[channels])),
            ("shift", self.weight(&[channels])),
            ("running_mean", state),
            ("running_variance", self.state(self.noise(&[channels]))),
        ];
        let outputs = self.net.borrow_mut().add(BatchNorm::new().training(), inputs).unwrap();
        outputs.get("running_mean").unwrap()
    }

    fn output(&self, y: Value) {
        self.net.borrow_mut().output(&format!("y{}", self.next()), y).unwrap();
    }

    /// The net after only `passes` and the folding of constants. Its outputs and its state must be
    /// as before, to a few roundings, with NaN and infinity in the same places.
    #[track_caller]
    fn optimized(&self, passes: &[&str]) -> Net {
        let known = CompileOptions::passes();
        assert!(passes.iter().all(|pass| known.contains(pass)), "{passes:?} are not in {known:?}");
        let others =
            known.iter().filter(|&pass| !passes.contains(pass) && *pass != "fold_constants");
        let options = others.fold(CompileOptions::new(), |options, pass| options.skip(pass));
        let (before, inputs) = (self.net.borrow(), self.inputs.borrow());
        let after = before.optimize(&options).unwrap();
        after.verify().unwrap();

        let inputs = || inputs.iter().map(|(name, array)| (name.as_str(), array));
        let [expected, actual] = [&*before, &after].map(|net| net.interpret(inputs()).unwrap());
        assert!(actual.keys().eq(expected.keys()));
        let tolerance = match self.data_type {
            DataType::F16 => 1e-2,
            DataType::Bf16 => 8e-2,
            DataType::F32 => 1e-5,
            _ => 1e-12,
        };
        for (name, expected) in &expected {
            assert_eq!(actual[name].data_type(), expected.data_type());
            let error = Array::from(&actual[name]).error(&expected.into());
            assert!(error <= tolerance, "{name} is off by {error}\n{before}\nbecame\n{after}");
        }
        after
    }

    /// Asserts that `passes` keep the values, and leave these [`operations`].
    #[track_caller]
    fn becomes(&self, passes: &[&str], expected: &[&str]) -> Net {
        let after = self.optimized(passes);
        assert_eq!(operations(&after), expected, "\n{}\nbecame\n{after}", self.net.borrow());
        after
    }

    /// Asserts that `passes` keep the values, and leave what the folding of constants does.
    #[track_caller]
    fn stays(&self, passes: &[&str]) {
        let before = operations(&self.optimized(&[]));
        self.becomes(passes, &Vec::from_iter(before.iter().map(String::as_str)));
    }

    fn next(&self) -> usize {
        self.count.replace_with(|count| *count + 1)
    }
}

/// The name of each node, such as `conv`, or its function, such as `Mul` or `Gelu`.
fn operations(net: &Net) -> Vec<String> {
    let name = |node: &Node| {
        let operation = node.operation();
        let is_function = operation.downcast_ref::<Activation>().is_some()
            || operation.downcast_ref::<Binary>().is_some()
            || operation.downcast_ref::<Compare>().is_some()
            || operation.downcast_ref::<Unary>().is_some();
        if is_function { format!("{operation:?}") } else { operation.name().into() }
    };
    net.nodes().iter().map(name).collect()
}
