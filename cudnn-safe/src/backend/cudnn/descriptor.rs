//! An owned descriptor of cuDNN's graph API, with typed attributes.

use std::ptr;

use cudnn_sys::{
    Library, cudnnBackendAttributeName_t as Name, cudnnBackendAttributeType_t as Type,
    cudnnBackendDescriptor_t, cudnnBackendDescriptorType_t as Kind,
};

use super::status::check;
use crate::error::Result;

/// A Rust type that an attribute is made of.
///
/// # Safety
/// It has the layout of the C type that `TYPE` names, and all zeros is a valid value.
pub(super) unsafe trait Attribute: Copy {
    const TYPE: Type;
}

macro_rules! attributes {
    ($($rust:ty => $c:ident,)*) => {$(
        // SAFETY: these are the pairs in cuDNN's reference for `cudnnBackendAttributeType_t`.
        unsafe impl Attribute for $rust {
            const TYPE: Type = Type::$c;
        }
    )*};
}

attributes! {
    bool => CUDNN_TYPE_BOOLEAN,
    u8 => CUDNN_TYPE_CHAR,
    i64 => CUDNN_TYPE_INT64,
    f32 => CUDNN_TYPE_FLOAT,
    f64 => CUDNN_TYPE_DOUBLE,
    DevicePointer => CUDNN_TYPE_VOID_PTR,
    Child => CUDNN_TYPE_BACKEND_DESCRIPTOR,
    cudnn_sys::cudnnHandle_t => CUDNN_TYPE_HANDLE,
    cudnn_sys::cudnnDataType_t => CUDNN_TYPE_DATA_TYPE,
    cudnn_sys::cudnnFraction_t => CUDNN_TYPE_FRACTION,
    cudnn_sys::cudnnConvolutionMode_t => CUDNN_TYPE_CONVOLUTION_MODE,
    cudnn_sys::cudnnPointwiseMode_t => CUDNN_TYPE_POINTWISE_MODE,
    cudnn_sys::cudnnReduceTensorOp_t => CUDNN_TYPE_REDUCTION_OPERATOR_TYPE,
    cudnn_sys::cudnnResampleMode_t => CUDNN_TYPE_RESAMPLE_MODE,
    cudnn_sys::cudnnPaddingMode_t => CUDNN_TYPE_PADDING_MODE,
    cudnn_sys::cudnnNanPropagation_t => CUDNN_TYPE_NAN_PROPOGATION,
    cudnn_sys::cudnnBackendHeurMode_t => CUDNN_TYPE_HEUR_MODE,
    cudnn_sys::cudnnBackendKnobType_t => CUDNN_TYPE_KNOB_TYPE,
    cudnn_sys::cudnnBackendNumericalNote_t => CUDNN_TYPE_NUMERICAL_NOTE,
    cudnn_sys::cudnnBackendBehaviorNote_t => CUDNN_TYPE_BEHAVIOR_NOTE,
}

/// An address on the GPU, or on the host for a tensor that is passed by value. CUDA runs only on
/// hosts whose pointers are as wide.
#[derive(Clone, Copy, Eq, PartialEq)]
#[repr(transparent)]
pub(super) struct DevicePointer(pub(super) u64);

/// A descriptor as the value of another's attribute. cuDNN may keep the pointer, so the owner of
/// the parent keeps the child too.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(super) struct Child(cudnnBackendDescriptor_t);

pub(super) struct Descriptor {
    raw: cudnnBackendDescriptor_t,
    library: &'static Library,
}

// SAFETY: a descriptor is host memory with no tie to a thread, and one thread at a time passes
// it to cuDNN: the one that builds a program, and then the one that holds the program's lock.
unsafe impl Send for Descriptor {}
// SAFETY: as above.
unsafe impl Sync for Descriptor {}

impl Descriptor {
    pub(super) fn new(library: &'static Library, kind: Kind) -> Result<Self> {
        let mut raw = ptr::null_mut();
        // SAFETY: the pointer is to a descriptor.
        check(library, unsafe { library.cudnnBackendCreateDescriptor(kind, &mut raw) })?;
        Ok(Self { raw, library })
    }

    pub(super) fn raw(&self) -> cudnnBackendDescriptor_t {
        self.raw
    }

    pub(super) fn child(&self) -> Child {
        Child(self.raw)
    }

    pub(super) fn with(self, name: Name, value: impl Attribute) -> Result<Self> {
        self.with_all(name, &[value])
    }

    pub(super) fn with_all<A: Attribute>(self, name: Name, values: &[A]) -> Result<Self> {
        let (count, values) = (values.len() as i64, values.as_ptr().cast());
        // SAFETY: there are `count` values of the type named, which cuDNN checks against `name`.
        check(self.library, unsafe {
            self.library.cudnnBackendSetAttribute(self.raw, name, A::TYPE, count, values)
        })?;
        Ok(self)
    }

    pub(super) fn finalize(self) -> Result<Self> {
        // SAFETY: the descriptor is alive, and so are its children.
        check(self.library, unsafe { self.library.cudnnBackendFinalize(self.raw) })?;
        Ok(self)
    }

    pub(super) fn get<A: Attribute>(&self, name: Name) -> Result<A> {
        let mut value = [zero()];
        self.read(name, &mut value)?;
        Ok(value[0])
    }

    /// Reads a list of at most `capacity` values.
    pub(super) fn get_all<A: Attribute>(&self, name: Name, capacity: usize) -> Result<Vec<A>> {
        let mut values = vec![zero(); capacity];
        let count = self.read(name, &mut values)?;
        values.truncate(count);
        Ok(values)
    }

    /// Reads a list of at most `capacity` descriptors, which cuDNN fills in but does not create.
    pub(super) fn get_children(
        &self,
        name: Name,
        kind: Kind,
        capacity: usize,
    ) -> Result<Vec<Self>> {
        let mut children =
            (0..capacity).map(|_| Self::new(self.library, kind)).collect::<Result<Vec<_>>>()?;
        let count = self.read(name, &mut children.iter().map(Self::child).collect::<Vec<_>>())?;
        children.truncate(count);
        Ok(children)
    }

    /// The length of a list.
    pub(super) fn count<A: Attribute>(&self, name: Name) -> Result<usize> {
        self.read::<A>(name, &mut [])
    }

    fn read<A: Attribute>(&self, name: Name, into: &mut [A]) -> Result<usize> {
        let (room, mut count) = (into.len() as i64, 0);
        let into = if into.is_empty() { ptr::null_mut() } else { into.as_mut_ptr().cast() };
        // SAFETY: there is room for that many values of the type named.
        check(self.library, unsafe {
            self.library.cudnnBackendGetAttribute(self.raw, name, A::TYPE, room, &mut count, into)
        })?;
        Ok(count.try_into().unwrap_or(0))
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        // SAFETY: the descriptor is ours.
        let _ = unsafe { self.library.cudnnBackendDestroyDescriptor(self.raw) };
    }
}

fn zero<A: Attribute>() -> A {
    // SAFETY: the trait promises that this is a valid value.
    unsafe { std::mem::zeroed() }
}
