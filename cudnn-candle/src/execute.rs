//! Runs a net where its tensors are.

use candle_core::{Context, Device, Result, Tensor, bail};
use cudnn_safe::{Net, net::Value};

use crate::{
    host,
    types::{Output, Wrap},
};

/// The named `outputs` of `net`, in order. All the `inputs` are on `device`.
pub(crate) fn execute(
    net: &Net,
    device: &Device,
    inputs: &[(&str, &Tensor)],
    outputs: &[(&str, Value)],
) -> Result<Vec<Output>> {
    #[cfg(feature = "cuda")]
    if let Device::Cuda(device) = device {
        return crate::cuda::run_net(net, device, inputs, outputs);
    }
    let arrays = inputs.iter().map(|&(name, tensor)| Ok((name, host::array(tensor)?)));
    let arrays = arrays.collect::<Result<Vec<_>>>()?;
    let results = net.interpret(arrays.iter().map(|(name, array)| (*name, array))).wrap()?;
    let output = |&(name, _): &(&str, _)| {
        host::output(results.get(name).context("the net lacks an output")?, device)
    };
    outputs.iter().map(output).collect()
}

/// Checks that this build can use `device`, and that each tensor is there.
pub(crate) fn require_device(device: &Device, tensors: &[(&str, &Tensor)]) -> Result<()> {
    if device.is_cuda() && !cfg!(feature = "cuda") {
        bail!("cudnn-candle was built for no CUDA device\n  fix: turn on its feature `cuda`")
    }
    match tensors.iter().find(|(_, tensor)| !tensor.device().same_device(device)) {
        None => Ok(()),
        Some((name, tensor)) => bail!(
            "`{name}` is on {:?}, but must be on {device:?}\n  fix: move it with `to_device`",
            tensor.device()
        ),
    }
}
