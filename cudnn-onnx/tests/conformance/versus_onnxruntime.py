"""Compares with onnxruntime what ONNX's node tests leave out: old opsets, and some operators."""

import sys

import numpy as np
import onnx.parser
from command import FAILED, Command, onnxruntime_outputs, require_close

IMAGE = "float[2,4,5,7] x"
STEPS = "float[5,3,2] x"
LENGTHS = "n = Constant<value=int32[3]{5,2,3}>()"

# A name, an opset, inputs that are filled with noise, and nodes that give `y`.
CASES = """
softmax merges dimensions | 11 | IMAGE | y = Softmax(x)
log softmax merges dimensions | 9 | IMAGE | y = LogSoftmax<axis=2>(x)
hardmax merges dimensions | 11 | IMAGE | y = Hardmax<axis=-2>(x)
clip by attributes | 7 | IMAGE | y = Clip<min=-0.5>(x)
pad by attributes | 10 | IMAGE | y = Pad<pads=[0,0,1,-1,0,1,0,2],value=1.5>(x)
slice by attributes | 9 | IMAGE | y = Slice<starts=[1,-3],ends=[9,-1],axes=[1,3]>(x)
split by attributes | 11 | IMAGE | a, y = Split<axis=-1,split=[2,5]>(x)
axes by attributes | 11 | IMAGE | a = Unsqueeze<axes=[-1,0]>(x) b = Squeeze<axes=[0]>(a)
    y = ReduceSum<axes=[1,-1],keepdims=0>(b)
top k by attribute | 9 | IMAGE | a, y = TopK<k=2,axis=1>(x)
upsample by attribute | 7 | IMAGE | y = Upsample<mode="linear",scales=[1.0,1.0,2.0,1.5]>(x)
upsample | 9 | IMAGE | s = Constant<value=float[4]{1,1,2.5,3}>() y = Upsample(x, s)
resize down to the nearest | 10 | IMAGE | s = Constant<value=float[4]{1,1,0.6,1.7}>()
    y = Resize(x, s)
resize as TensorFlow does | 11 | IMAGE | e = Constant<value=float[0]{}>()
    s = Constant<value=int64[4]{2,4,8,3}>()
    y = Resize<coordinate_transformation_mode="tf_half_pixel_for_nn",nearest_mode="floor">(x,e,e,s)
resize as PyTorch does | 13 | IMAGE | s = Constant<value=float[4]{1,1,0.7,1.5}>()
    y = Resize<coordinate_transformation_mode="align_corners",mode="linear">(x, , s)
image scaler | 7 | IMAGE | y = ImageScaler<scale=0.5,bias=[1.0,2.0,3.0,4.0]>(x)
batch norm of each element | 7 | float[3,2,4] x, float[2,4] a, float[2,4] b | v = Exp(b)
    y = BatchNormalization<spatial=0>(x, a, b, b, v)
dropout does nothing | 7 | IMAGE | y = Dropout<ratio=0.3>(x)
scatter | 9 | float[3,2] x, float[1,2] u | i = Constant<value=int64[1,2]{2,0}>() y = Scatter(x,i,u)
roi align has no half pixel | 10 | IMAGE | r = Constant<value=float[2,4]{0,1,5,4,2.5,0,6,3}>()
    i = Constant<value=int64[2]{1,0}>() y = RoiAlign<output_height=2,sampling_ratio=2>(x, r, i)
max roi pool | 13 | IMAGE | r = Constant<value=float[3,5]{1,0,1,9,8,0,5,3,20,4,1,30,30,40,40}>()
    y = MaxRoiPool<pooled_shape=[2,3],spatial_scale=0.5>(x, r)
stft as PyTorch has it | 17 | float[2,40] x, float[8] w | s = Constant<value_int=3>()
    y = STFT(x, s, w)
determinant | 13 | float[3,5,5] x | y = Det(x)
range from nonzero | 9 | float[2,600] x | s = Constant<value=int64[1]{600}>()
    o = ConstantOfShape<value=float[1]{1}>(s) n = NonZero(o) f = Cast<to=1>(n) y = Add(x, f)
sequence of parts | 13 | IMAGE | s = SplitToSequence<axis=1,keepdims=0>(x) n = SequenceLength(s)
    e = SequenceErase(s) i = Constant<value_int=-2>() a = SequenceAt(s, i)
    t = SequenceInsert(e, a, i) c = ConcatFromSequence<axis=-1,new_axis=1>(t)
    f = Cast<to=1>(n) y = Mul(c, f)
sequence from nothing | 13 | IMAGE | e = SequenceEmpty() s = SequenceInsert(e, x)
    a = ConcatFromSequence<axis=0>(s) b = Neg(x) t = SequenceConstruct(a, b)
    y = ConcatFromSequence<axis=2>(t)
optional | 18 | IMAGE | o = Optional(x) y = OptionalGetElement(o)
branch on a shape | 13 | IMAGE | s = Size(x) k = Constant<value_int=280>() c = Equal(s, k)
    y = If<then_branch=t() => (a) {a = Neg(x)}, else_branch=e() => (b) {b = Abs(x)}>(c)
transposed convolution in groups | 11 | IMAGE, float[4,3,3,2] w
    | y = ConvTranspose<group=2,strides=[2,3],pads=[1,0,0,1],output_padding=[1,2]>(x, w)
lstm both ways with lengths | 7 | STEPS, float[2,12,2] w, float[2,12,3] r, float[2,24] b
    | LENGTHS y = LSTM<hidden_size=3,direction="bidirectional">(x, w, r, b, n)
lstm with clipping | 14 | STEPS, float[1,12,2] w, float[1,12,3] r, float[1,24] b
    | LENGTHS a, y = LSTM<hidden_size=3,direction="reverse",clip=0.7>(x, w, r, b, n)
gru as PyTorch has it | 14 | STEPS, float[2,9,2] w, float[2,9,3] r, float[2,18] b
    | y = GRU<hidden_size=3,direction="bidirectional",linear_before_reset=1>(x, w, r, b)
gru with other activations | 7 | STEPS, float[1,9,2] w, float[1,9,3] r
    | y = GRU<hidden_size=3,activations=["Softsign","Relu"]>(x, w, r)
"""


def check(command, opset, inputs, nodes):
    header = f'<ir_version: 8, opset_import: ["": {opset}]>'
    model = onnx.parser.parse_model(f"{header} graph ({inputs}) => (y) {{ {nodes} }}")
    noise, given = np.random.default_rng(0), {}
    for info in model.graph.input:
        dims = [dim.dim_value for dim in info.type.tensor_type.shape.dim]
        given[info.name] = noise.standard_normal(dims, np.float32)
    expected = onnxruntime_outputs(model, given)["y"]
    require_close("y", command.run(model, given)["y"], expected, 1e-4, 1e-5)


def main():
    command = Command(__doc__)
    text = CASES.strip().replace("\n    ", " ")
    text = text.replace("IMAGE", IMAGE).replace("STEPS", STEPS).replace("LENGTHS", LENGTHS)
    cases = {name: rest for name, *rest in (line.split(" | ") for line in text.splitlines())}
    outcomes = [*command.each(cases, lambda case: check(command, *case)).values()]
    print(f"{outcomes.count(None)} of {len(outcomes)} cases agree with onnxruntime")
    return int(FAILED in outcomes)


if __name__ == "__main__":
    sys.exit(main())
