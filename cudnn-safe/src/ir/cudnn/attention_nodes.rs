//! Spells a [`FusedAttention`] out in cuDNN's nodes.
//!
//! The fused engines match fixed patterns: those that NVIDIA's cudnn-frontend writes. So the order
//! of the nodes, of their operands, and even nodes whose results go unused, are not ours to choose.

use cudnn_sys::{cudnnPointwiseMode_t as Mode, cudnnReduceTensorOp_t as Operator};

use super::{
    CudnnGraph, Diagonal, FusedAttention, FusedGradient, GraphTensor, Node, PointwiseFunction,
};
use crate::{
    error::Result,
    ir::{Real, Region},
    shape::{DataType, Layout, TensorDesc},
};

const ADD: Mode = Mode::CUDNN_POINTWISE_ADD;
const SUB: Mode = Mode::CUDNN_POINTWISE_SUB;
const MUL: Mode = Mode::CUDNN_POINTWISE_MUL;
const EXP: Mode = Mode::CUDNN_POINTWISE_EXP;
const SUM: Operator = Operator::CUDNN_REDUCE_TENSOR_ADD;

const QUERY_AXIS: usize = 2;
const KEY_AXIS: usize = 3;

impl FusedAttention {
    pub(crate) fn graph(self) -> Result<CudnnGraph> {
        let mut graph = CudnnGraph::new(self.q.data_type);
        graph.attention = Some(Box::new(self));
        let mut pattern = Pattern {
            lengths: self.lengths.map(|both| both.map(|lengths| graph.tensor(lengths))),
            number: TensorDesc::new([1; 4], Layout::ChannelsFirst)?,
            attention: self,
            graph,
        };
        match self.gradient.zip(self.log_sum_exp) {
            Some((gradient, log_sum_exp)) => pattern.backward(gradient, log_sum_exp)?,
            None => pattern.forward()?,
        }
        Ok(pattern.graph)
    }
}

struct Pattern {
    graph: CudnnGraph,
    attention: FusedAttention,
    lengths: Option<[GraphTensor; 2]>,
    /// The description of a tensor that is passed by value.
    number: TensorDesc,
}

/// The passes, and the masks that they share.
impl Pattern {
    fn forward(&mut self) -> Result<()> {
        let FusedAttention { q, k, v, y, log_sum_exp, scale, dropout, .. } = self.attention;
        let ([q, v, y], kt) = (self.in_memory([q, v, y]), self.transposed_in_memory(k)?);
        let scale = self.number(scale, DataType::F32);
        let scores = self.scores(q, kt, scale)?;
        let scores = self.causal_mask(scores);

        // cuDNN sorts the nodes by their tensors' IDs, so this one comes before the softmax's own.
        let stored = if dropout.is_some() { DataType::F32 } else { q.data_type };
        let mut weights = self.typed_virtual(scores.desc, stored);
        let row = with_size(scores.desc, KEY_AXIS, 1)?;
        let max = self.reduce(Operator::CUDNN_REDUCE_TENSOR_MAX, scores, row);
        let shifted = self.binary(SUB, scores, max);
        let exponentials = self.unary(EXP, shifted);
        let sum = self.reduce(SUM, exponentials, row);
        let log = self.unary(Mode::CUDNN_POINTWISE_LOG, sum);
        let log_sum_exp = match log_sum_exp {
            Some(region) => self.graph.tensor(region),
            None => self.graph.virtual_tensor(row),
        };
        self.pointwise(ADD, max, Some(log), log_sum_exp);
        self.pointwise(Mode::CUDNN_POINTWISE_DIV, exponentials, Some(sum), weights);

        if let Some(dropout) = dropout {
            let scale = self.number(dropout.scale, DataType::F32);
            let (scaled, kept) =
                (self.binary(MUL, weights, scale), self.graph.tensor(dropout.kept));
            weights = self.typed_binary(MUL, scaled, kept, q.data_type);
        }
        let [queries, keys] = self.extents();
        self.graph.nodes.push(Node::Matmul {
            a: weights,
            b: v,
            c: y,
            extents: [queries, None, keys],
        });
        Ok(())
    }

    fn backward(&mut self, gradient: FusedGradient, log_sum_exp: Region) -> Result<()> {
        let FusedAttention { q, k, v, y, scale, dropout, .. } = self.attention;
        let FusedGradient { dy, dq, dk, dv, row_products, dq_sums } = gradient;
        let [q, y, log_sum_exp, dy, dq, dk, dv, row_products] =
            self.in_memory([q, y, log_sum_exp, dy, dq, dk, dv, row_products]);
        let [kt, vt] = [self.transposed_in_memory(k)?, self.transposed_in_memory(v)?];
        let scale = self.number(scale, DataType::F32);
        let one = self.number(1.0, DataType::F32);
        let kept = dropout.map(|mask| self.graph.tensor(mask.kept));
        let dropout_scale = dropout.map(|mask| self.number(mask.scale, DataType::F32));

        let products = self.binary(MUL, dy, y);
        let sums = self.reduce(SUM, products, row_products.desc);
        self.pointwise(MUL, sums, Some(one), row_products);

        let scores = self.scores(q, kt, scale)?;
        let shifted = self.binary(SUB, scores, log_sum_exp);
        let shifted = self.causal_mask(shifted);
        let weights = self.unary(EXP, shifted);
        let dropped = self.times(weights, [kept, dropout_scale]);
        self.sum_over_queries(dropped, dy, dv)?;

        let dweights = self.product_of_rows(dy, vt)?;
        let dweights = self.times(dweights, [kept]);
        let centred = self.binary(SUB, dweights, row_products);
        let dscores = self.times(centred, [Some(weights), dropout_scale, Some(scale)]);
        self.sum_over_queries(dscores, q, dk)?;

        let (k, [queries, keys]) = (self.transpose(kt, DataType::F32)?, self.extents());
        let c = dq_sums.map_or(dq, |sums| self.graph.tensor(sums));
        self.graph.nodes.push(Node::Matmul { a: dscores, b: k, c, extents: [queries, None, keys] });
        if dq_sums.is_some() {
            self.pointwise(Mode::CUDNN_POINTWISE_IDENTITY, c, None, dq);
        }
        Ok(())
    }

    /// With all but the causal mask, which the passes apply at different points.
    fn scores(
        &mut self,
        q: GraphTensor,
        kt: GraphTensor,
        scale: GraphTensor,
    ) -> Result<GraphTensor> {
        let products = self.product_of_rows(q, kt)?;
        let mut scores = self.binary(MUL, products, scale);
        if let Some(bias) = self.attention.bias {
            let bias = self.graph.tensor(bias);
            scores = self.binary(ADD, scores, bias);
        }
        let Some([queries, keys]) = self.lengths else { return Ok(scores) };
        let [query, key] = self.indices(scores, DataType::I32);
        let [query, key] = [(query, queries), (key, keys)].map(|(index, length)| {
            self.typed_binary(Mode::CUDNN_POINTWISE_CMP_LT, index, length, DataType::Bool)
        });
        let within = self.binary(Mode::CUDNN_POINTWISE_LOGICAL_AND, query, key);
        Ok(self.hide_unless(within, scores))
    }

    fn causal_mask(&mut self, scores: GraphTensor) -> GraphTensor {
        let Some(diagonal) = self.attention.causal else { return scores };
        let [mut last_seen, key] = self.indices(scores, DataType::F32);
        if diagonal == Diagonal::BottomRight {
            let [queries, keys] = self.lengths.unwrap_or_else(|| {
                let size = |axis: usize| scores.desc.dims()[axis] as f64;
                [QUERY_AXIS, KEY_AXIS].map(|axis| self.number(size(axis), DataType::I32))
            });
            last_seen = self.binary(ADD, last_seen, keys);
            last_seen = self.binary(SUB, last_seen, queries);
        }
        let seen = self.typed_binary(Mode::CUDNN_POINTWISE_CMP_GE, last_seen, key, DataType::Bool);
        self.hide_unless(seen, scores)
    }

    /// A value for each query and key, from a tensor of the queries and a transposed one of keys.
    fn product_of_rows(&mut self, a: GraphTensor, b: GraphTensor) -> Result<GraphTensor> {
        let c = self.graph.virtual_tensor(with_size(a.desc, KEY_AXIS, b.desc.dims()[KEY_AXIS])?);
        let [queries, keys] = self.extents();
        self.graph.nodes.push(Node::Matmul { a, b, c, extents: [queries, keys, None] });
        Ok(c)
    }

    /// Writes `factorsᵀ · b` to `sum`, adding up the heads that share a key.
    fn sum_over_queries(
        &mut self,
        factors: GraphTensor,
        b: GraphTensor,
        sum: GraphTensor,
    ) -> Result<()> {
        let (a, [queries, keys]) = (self.transpose(factors, b.data_type)?, self.extents());
        let (heads, extents) = (b.desc.dims()[1], [keys, None, queries]);
        if sum.desc.dims()[1] == heads {
            self.graph.nodes.push(Node::Matmul { a, b, c: sum, extents });
        } else {
            let c = self.typed_virtual(with_size(sum.desc, 1, heads)?, b.data_type);
            let reduction = Node::Reduction { operator: SUM, x: c, y: sum };
            self.graph.nodes.extend([Node::Matmul { a, b, c, extents }, reduction]);
        }
        Ok(())
    }

    fn extents(&self) -> [Option<GraphTensor>; 2] {
        self.lengths.map_or([None; 2], |lengths| lengths.map(Some))
    }
}

/// Single nodes and tensors.
impl Pattern {
    fn in_memory<const N: usize>(&mut self, regions: [Region; N]) -> [GraphTensor; N] {
        regions.map(|region| self.graph.strided_tensor(region))
    }

    fn transposed_in_memory(&mut self, region: Region) -> Result<GraphTensor> {
        Ok(self.graph.strided_tensor(region.view(transposed(region.desc)?)))
    }

    fn number(&mut self, value: f64, data_type: DataType) -> GraphTensor {
        self.graph.add_tensor(self.number, data_type, None, Some(Real(value)))
    }

    fn typed_virtual(&mut self, desc: TensorDesc, data_type: DataType) -> GraphTensor {
        self.graph.add_tensor(desc, data_type, None, None)
    }

    fn pointwise(&mut self, mode: Mode, x: GraphTensor, b: Option<GraphTensor>, y: GraphTensor) {
        let function = PointwiseFunction { mode, parameter: None };
        self.graph.nodes.push(Node::Pointwise { function, x, b, y });
    }

    fn unary(&mut self, mode: Mode, x: GraphTensor) -> GraphTensor {
        let y = self.graph.virtual_tensor(x.desc);
        self.pointwise(mode, x, None, y);
        y
    }

    fn binary(&mut self, mode: Mode, x: GraphTensor, b: GraphTensor) -> GraphTensor {
        self.typed_binary(mode, x, b, x.data_type.wide())
    }

    fn typed_binary(
        &mut self,
        mode: Mode,
        x: GraphTensor,
        b: GraphTensor,
        data_type: DataType,
    ) -> GraphTensor {
        let y = self.typed_virtual(x.desc.packed(Layout::ChannelsFirst), data_type);
        self.pointwise(mode, x, Some(b), y);
        y
    }

    fn times<const N: usize>(
        &mut self,
        x: GraphTensor,
        factors: [Option<GraphTensor>; N],
    ) -> GraphTensor {
        factors.into_iter().flatten().fold(x, |product, factor| self.binary(MUL, product, factor))
    }

    fn reduce(&mut self, operator: Operator, x: GraphTensor, to: TensorDesc) -> GraphTensor {
        let y = self.graph.virtual_tensor(to);
        self.graph.nodes.push(Node::Reduction { operator, x, y });
        y
    }

    fn transpose(&mut self, x: GraphTensor, data_type: DataType) -> Result<GraphTensor> {
        let y = self.typed_virtual(transposed(x.desc)?, data_type);
        self.graph.nodes.push(Node::Reshape { x, y });
        Ok(y)
    }

    /// The query and the key of each score.
    fn indices(&mut self, x: GraphTensor, compute_type: DataType) -> [GraphTensor; 2] {
        [QUERY_AXIS, KEY_AXIS].map(|axis| {
            let y = self.typed_virtual(x.desc, DataType::I32);
            self.graph.nodes.push(Node::Index { axis, compute_type, x, y });
            y
        })
    }

    fn hide_unless(&mut self, condition: GraphTensor, x: GraphTensor) -> GraphTensor {
        let otherwise = self.number(self.attention.hidden_score, DataType::F32);
        let y = self.graph.virtual_tensor(x.desc);
        self.graph.nodes.push(Node::Select { condition, x, otherwise, y });
        y
    }
}

fn transposed(desc: TensorDesc) -> Result<TensorDesc> {
    desc.permute([0, 1, 3, 2])
}

/// Packed, with another size along `axis`.
fn with_size(desc: TensorDesc, axis: usize, size: usize) -> Result<TensorDesc> {
    let mut dims = desc.dims().to_vec();
    dims[axis] = size;
    TensorDesc::new(dims, Layout::ChannelsFirst)
}
