//! Lowers a graph's nodes one by one.

use std::collections::HashSet;

use cudnn_safe::{AnyArray, DataType, Net};

use super::{Survey, survey::entry};
use crate::{
    error::{Error, ErrorKind, Result, Unsupported, ensure, invalid, unsupported},
    format::{Document, Graph, Node, Origin, Slot, TensorInfo},
    lower::{Builder, Call, Item, Narrowing},
    operators::{self, Lowering, Operator},
};

/// All that decides a net.
pub(crate) struct Request<'a> {
    pub(crate) document: &'a Document,
    pub(crate) half: Option<DataType>,
    /// The inputs that are bound to constants.
    pub(crate) bound: &'a [(Slot, AnyArray)],
    /// The others, and their shapes.
    pub(crate) inputs: Vec<(&'a TensorInfo, Slot)>,
    pub(crate) shapes: Vec<Vec<usize>>,
    /// The initializers that become inputs too.
    pub(crate) weights: Vec<(Slot, &'a AnyArray)>,
}

pub(crate) fn import(request: Request) -> Result<Net> {
    let Request { document, half, bound, inputs, shapes, weights } = request;
    let initializers = document.values.iter().map(|value| match &value.origin {
        Origin::Initializer(array) => array.as_ref().ok(),
        _ => None,
    });
    let builder = Builder::new(half.map(|half| Narrowing {
        half,
        is_native: initializers.clone().flatten().any(|array| array.data_type() == half),
    }));
    let constant = |array: &AnyArray| Item::Tensor(builder.array(array.clone()));
    let mut items: Vec<_> = initializers.map(|array| array.map(constant)).collect();
    for (slot, array) in bound {
        items[*slot] = Some(constant(array));
    }
    for (&(input, slot), shape) in inputs.iter().zip(&shapes) {
        let add = |data_type| builder.input(input.name(), data_type, shape).map(Item::Tensor);
        items[slot] = input.data_type().map(add).transpose()?;
    }
    for (slot, array) in weights {
        let (name, own) = (&document.values[slot].name, array.data_type());
        let data_type = half.filter(|_| own == DataType::F32).unwrap_or(own);
        items[slot] = Some(Item::Tensor(builder.input(name, data_type, array.dims())?));
    }

    let survey = Survey::new(document, &inputs);
    let mut walk = Walk { builder, survey, items, unsupported: Vec::new() };
    let walked = walk.graph(&document.graph);
    if !walk.unsupported.is_empty() {
        return Err(Error::listing(walk.unsupported));
    }
    walked?;
    walk.finish(document)
}

struct Walk<'a> {
    builder: Builder,
    survey: Survey<'a>,
    /// By slot. What comes from a node that cannot run stays `None`.
    items: Vec<Option<Item>>,
    unsupported: Vec<Unsupported>,
}

impl Walk<'_> {
    /// It goes on after a node that cannot run, to list the others too.
    fn graph(&mut self, graph: &Graph) -> Result<()> {
        for node in &graph.nodes {
            match self.node(node) {
                Ok(()) => {}
                Err(error) if error.kind() == ErrorKind::Unsupported => {
                    self.unsupported.push(entry(node, error.to_string()));
                }
                Err(error) => {
                    let operator = node.operator.escape_debug();
                    return Err(error.during(format_args!("{operator} {:?}", node.name)));
                }
            }
        }
        Ok(())
    }

    fn node(&mut self, node: &Node) -> Result<()> {
        if let Some(reason) = self.survey.reason(node) {
            return Err(unsupported!("{reason}"));
        }
        let operator = operators::find(node).map_err(|reason| unsupported!("{reason}"))?;
        if node.inputs.iter().flatten().any(|&slot| self.items[slot].is_none()) {
            return Ok(());
        }
        let outputs = self.outputs(node, operator)?;
        for (index, slot) in node.outputs.iter().enumerate() {
            let Some(slot) = *slot else { continue };
            ensure!(index < outputs.len(), "it has no output {index}");
            self.items[slot] = outputs[index].clone();
        }
        Ok(())
    }

    fn outputs(&mut self, node: &Node, operator: &Operator) -> Result<Vec<Option<Item>>> {
        let builder = self.builder.clone();
        let inputs: Vec<_> = node.inputs.iter().map(|&slot| self.items[slot?].clone()).collect();
        let call = Call::new(&builder, node, inputs, operator.precision);
        let tensors = match operator.lowering {
            Lowering::Single(lower) => vec![lower(&call)?],
            Lowering::Several(lower) => lower(&call)?,
            Lowering::Item(lower) => return Ok(vec![Some(lower(&call)?)]),
            Lowering::Branch(choose) => {
                let branch = choose(&call)?;
                self.graph(branch)?;
                return Ok(branch.outputs.iter().map(|&slot| self.items[slot].clone()).collect());
            }
        };
        tensors.into_iter().map(|y| Ok(Some(Item::Tensor(call.result(y)?)))).collect()
    }

    fn finish(self, document: &Document) -> Result<Net> {
        let mut names = HashSet::new();
        for (output, &slot) in document.outputs.iter().zip(&document.graph.outputs) {
            let Some(Item::Tensor(y)) = &self.items[slot] else {
                return Err(unsupported!(
                    "the output {output} is not a tensor of a supported type"
                ));
            };
            let y = match (self.builder.narrowing().map(|to| to.half), output.data_type()) {
                (Some(_), Some(declared)) if declared.is_float() => y.cast(declared)?,
                (Some(half), None) if y.data_type() == half => y.cast(DataType::F32)?,
                (_, Some(declared)) if declared != y.data_type() => {
                    return Err(invalid!("the output {output} is given {}", y.data_type()));
                }
                _ => y.clone(),
            };
            if names.insert(output.name()) {
                self.builder.output(output.name(), &y)?;
            }
        }
        Ok(self.builder.finish())
    }
}
