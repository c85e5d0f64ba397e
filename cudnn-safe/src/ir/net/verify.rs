//! Checks a net, and binds its named dimensions. Both build it again, from its first value on.

use std::collections::{BTreeMap, BTreeSet};

use super::{Net, graph::Origin};
use crate::{
    error::{Result, ensure},
    ir::NetBuilder,
    shape::Dim,
};

impl Net {
    /// Checks that each value is defined once and before its uses, that each node's inputs suit its
    /// operation, that each type and shape follows from those before it, and that no state is used
    /// after its update.
    ///
    /// The calls that build a net keep all of this true. A pass that rewrites one is checked here.
    #[doc(hidden)]
    pub fn verify(&self) -> Result<()> {
        let rebuilt = self.rebuild(&BTreeMap::new())?;
        for (index, (stated, derived)) in self.values.iter().zip(&rebuilt.values).enumerate() {
            ensure!(
                (stated.data_type, stated.desc) == (derived.data_type, derived.desc),
                "%{index} is said to be {} {:?}, but is {} {:?}",
                stated.data_type,
                stated.desc,
                derived.data_type,
                derived.desc
            );
            ensure!(stated.mutability == derived.mutability, "%{index} is wrongly marked as state");
        }
        Ok(())
    }

    /// The names of the dimensions that are still open, in alphabetical order.
    pub fn named_dims(&self) -> Vec<&str> {
        let dims = self.inputs().flat_map(|(_, dims)| dims);
        dims.filter_map(Dim::name).collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// This net with sizes for some or all of its named dimensions, and with every shape that then
    /// follows. The two share their constants, and a [`Value`](crate::net::Value) means the same
    /// in both.
    ///
    /// # Errors
    /// If a name is unknown or is given twice, or if some node cannot take its shapes at these sizes.
    pub fn bind<'a>(&self, sizes: impl IntoIterator<Item = (&'a str, usize)>) -> Result<Self> {
        let (known, mut bound) = (self.named_dims(), BTreeMap::new());
        for (name, size) in sizes {
            ensure!(
                known.binary_search(&name).is_ok(),
                "there is no dimension {name:?}, only {known:?}"
            );
            ensure!(bound.insert(name, size).is_none(), "the dimension {name:?} is given twice");
        }
        self.rebuild(&bound).map_err(|error| error.during(format_args!("with {bound:?}")))
    }

    fn rebuild(&self, sizes: &BTreeMap<&str, usize>) -> Result<Self> {
        let mut net = Self::with_id(self.id);
        let bind = |dim: &Dim| match dim {
            Dim::Named(name) => {
                sizes.get(name.as_str()).map_or_else(|| dim.clone(), |&size| size.into())
            }
            Dim::Fixed(_) => dim.clone(),
        };
        // A node defines all of its outputs at once.
        while let Some(definition) = self.values.get(net.values.len()) {
            let data_type = definition.data_type;
            match &definition.origin {
                Origin::Input { name, dims, layout } => {
                    net.input(name, data_type, Vec::from_iter(dims.iter().map(bind)), *layout)?;
                }
                Origin::State { name, desc } => _ = net.state(name, data_type, desc.dims())?,
                Origin::Constant(array) => _ = net.constant(array.clone()),
                &Origin::Node(index) => {
                    let in_order = index == net.nodes.len() && index < self.nodes.len();
                    ensure!(in_order, "%{} is not of the next node", net.values.len());
                    let node = &self.nodes[index];
                    let outputs = net.add_node(node.operation.clone(), node.inputs.clone())?;
                    ensure!(outputs == node.outputs.0, "node {index} lists the wrong outputs");
                }
            }
        }
        let whole = (net.values.len(), net.nodes.len()) == (self.values.len(), self.nodes.len());
        ensure!(whole, "some node's outputs are not among the values");
        self.outputs.iter().try_for_each(|(name, value)| net.output(name, *value))?;
        Ok(net)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        Activation, dims,
        ir::{Ports, port::X},
        shape::{DataType, Layout},
    };

    #[test]
    fn each_kind_of_damage_is_named() {
        let mut net = Net::new();
        let x = net.input("x", DataType::F32, dims![2, 3], Layout::ChannelsFirst).unwrap();
        let hidden = net.apply(Activation::Relu, [("x", x)]).unwrap();
        let y = net.apply(Activation::Tanh, [("x", hidden)]).unwrap();
        net.output("y", y).unwrap();
        net.verify().unwrap();

        type Damage<'a> = &'a dyn Fn(&mut Net);
        let damages: [(Damage, _); 7] = [
            (&|net| net.nodes[0].inputs = [(X, y)].into(), "%2 is not defined"),
            (&|net| net.nodes[0].inputs = Ports::default(), "needs the input `x`"),
            (&|net| net.nodes[1].outputs = net.nodes[0].outputs.clone(), "wrong outputs"),
            (&|net| net.values[1].data_type = DataType::F16, "%1 is said to be f16"),
            (&|net| net.values.swap(1, 2), "not of the next node"),
            (&|net| net.values.truncate(2), "not among the values"),
            (&|net| net.outputs.push(("y".into(), x)), "already is an output"),
        ];
        for (damage, reason) in damages {
            let mut damaged = net.clone();
            damage(&mut damaged);
            let error = damaged.verify().unwrap_err().to_string();
            assert!(error.contains(reason), "{error}");
        }
    }
}
