//! A tensor of any element type in host memory.

use std::{
    any::Any,
    fmt,
    hash::{Hash, Hasher},
    panic::RefUnwindSafe,
    sync::{Arc, OnceLock, Weak},
};

use super::{Array, try_filled};
use crate::{
    error::{Result, invalid},
    ir::{Port, Ports},
    shape::{DataType, Layout, Number, Part, Storable, TensorDesc, convert, with_storable},
};

/// A tensor in host memory whose type is known only at run time, always in row-major N, C, ...
/// order. A [`Net`](crate::Net) holds its constants in it, and its interpreter runs on it.
///
/// Clones share their elements.
///
/// ```
/// use cudnn_safe::{AnyArray, DataType, Layout};
///
/// let x = AnyArray::new([3], Layout::ChannelsFirst, &[-1.5_f32, 0.0, 300.0])?;
/// assert_eq!(x.convert(DataType::U8)?.values::<u8>()?, [0, 0, 255]);
/// # Ok::<(), cudnn_safe::Error>(())
/// ```
#[derive(Clone)]
pub struct AnyArray {
    desc: TensorDesc,
    values: Arc<dyn Values>,
}

struct Elements<T> {
    values: Vec<T>,
    /// It is kept, since the passes ask it of every weight for each new set of shapes.
    magnitude: OnceLock<f64>,
}

fn share<T: Storable>(values: Vec<T>) -> Arc<dyn Values> {
    Arc::new(Elements { values, magnitude: OnceLock::new() })
}

/// The [`Elements`] of some [`Storable`] type.
trait Values: Any + Send + Sync + RefUnwindSafe {
    fn data_type(&self) -> DataType;
    fn number(&self, index: usize) -> Number;
    #[cfg(feature = "full")]
    fn magnitude(&self) -> f64;
}

impl<T: Storable> Values for Elements<T> {
    fn data_type(&self) -> DataType {
        T::TYPE
    }

    fn number(&self, index: usize) -> Number {
        self.values[index].to_exact()
    }

    #[cfg(feature = "full")]
    fn magnitude(&self) -> f64 {
        // Magnitudes are ordered as their bits are, with NaN last.
        let bits = self.values.iter().map(|&value| convert::<T, f64>(value).abs().to_bits());
        *self.magnitude.get_or_init(|| f64::from_bits(bits.max().unwrap_or(0)))
    }
}

impl AnyArray {
    /// Copies `values`, which are listed in the order of `layout`.
    ///
    /// # Errors
    /// If `dims` is not a valid shape for that many values.
    pub fn new<T: Storable>(
        dims: impl AsRef<[usize]>,
        layout: Layout,
        values: &[T],
    ) -> Result<Self> {
        let given = TensorDesc::new(dims, layout)?;
        given.require_len(values.len())?;
        let values: Vec<T> = given.offsets().map(|offset| values[offset]).collect();
        Ok(Self { desc: given.packed(Layout::ChannelsFirst), values: share(values) })
    }

    /// Takes `values`, which are listed channels first, with no copy.
    ///
    /// # Errors
    /// If `dims` is not a valid shape for that many values.
    pub fn from_vec<T: Storable>(dims: impl AsRef<[usize]>, values: Vec<T>) -> Result<Self> {
        let desc = TensorDesc::new(dims, Layout::ChannelsFirst)?;
        desc.require_len(values.len())?;
        Ok(Self { desc, values: share(values) })
    }

    /// The dimensions: batch, channels, then the spatial ones.
    pub fn dims(&self) -> &[usize] {
        self.desc.dims()
    }

    /// The type of the elements.
    pub fn data_type(&self) -> DataType {
        self.values.data_type()
    }

    /// The elements, channels first.
    ///
    /// # Errors
    /// If they are not of type `T`.
    pub fn values<T: Storable>(&self) -> Result<&[T]> {
        let values = (&*self.values as &dyn Any).downcast_ref::<Elements<T>>();
        let values = values.map(|elements| elements.values.as_slice());
        values.ok_or_else(|| invalid!("{self:?} does not hold {}", T::TYPE))
    }

    /// The elements [converted](Self::convert) to `T`, in the order of `layout`.
    pub fn to_vec<T: Storable>(&self, layout: Layout) -> Vec<T> {
        let wanted = self.desc.packed(layout);
        let mut values = vec![T::default(); wanted.len()];
        for (index, offset) in wanted.offsets().enumerate() {
            values[offset] = self.get(index);
        }
        values
    }

    /// The elements in another type, as [`Cudnn::convert`](crate::Cudnn::convert) gives them.
    ///
    /// # Errors
    /// If the host has no memory for them.
    pub fn convert(&self, data_type: DataType) -> Result<Self> {
        if data_type == self.data_type() {
            return Ok(self.clone());
        }
        Self::from_fn(self.desc, data_type, |index| self.number(index))
    }

    /// An array with the dimensions of `like`, from the number at each row-major index.
    pub(crate) fn from_fn(
        like: TensorDesc,
        data_type: DataType,
        mut number: impl FnMut(usize) -> Number,
    ) -> Result<Self> {
        fn collect<T: Storable>(
            desc: TensorDesc,
            number: &mut dyn FnMut(usize) -> Number,
        ) -> Result<Arc<dyn Values>> {
            let mut values = try_filled(desc, T::default())?;
            values
                .iter_mut()
                .enumerate()
                .for_each(|(at, value)| *value = T::from_exact(number(at)));
            Ok(share(values))
        }
        let desc = like.packed(Layout::ChannelsFirst);
        Ok(Self { desc, values: with_storable!(data_type, collect(desc, &mut number))? })
    }

    /// The elements that `view`, which lies within this array, describes.
    pub(crate) fn gather(&self, view: TensorDesc) -> Result<Self> {
        self.part((view, 0))
    }

    /// What a view of its description leaves of it.
    pub(crate) fn part(&self, (view, first): Part) -> Result<Self> {
        if view.len() == self.desc.len() && view.is_packed(Layout::ChannelsFirst) {
            return Ok(Self { desc: view.packed(Layout::ChannelsFirst), ..self.clone() });
        }
        self.pick(view, view.offsets().map(|offset| Some(first + offset)), 0.0)
    }

    /// An array like `like` of the elements at these row-major indices, with `fill` for each `None`.
    pub(crate) fn pick(
        &self,
        like: TensorDesc,
        mut indices: impl Iterator<Item = Option<usize>>,
        fill: f64,
    ) -> Result<Self> {
        Self::from_fn(like, self.data_type(), |_| {
            indices.next().flatten().map_or(Number::Float(fill), |index| self.number(index))
        })
    }

    pub(crate) fn identity(&self) -> ArrayIdentity {
        ArrayIdentity(Arc::downgrade(&self.values))
    }

    pub(crate) fn desc(&self) -> TensorDesc {
        self.desc
    }

    pub(crate) fn number(&self, index: usize) -> Number {
        self.values.number(index)
    }

    /// The largest absolute value, or NaN if there is one.
    #[cfg(feature = "full")]
    pub(crate) fn magnitude(&self) -> f64 {
        self.values.magnitude()
    }

    pub(crate) fn get<T: Storable>(&self, index: usize) -> T {
        T::from_exact(self.number(index))
    }
}

/// It is equal for arrays that share their elements, and does not keep those alive.
pub(crate) struct ArrayIdentity(Weak<dyn Values>);

impl ArrayIdentity {
    /// Whether some array still has these elements.
    pub(crate) fn is_alive(&self) -> bool {
        self.0.strong_count() > 0
    }
}

impl PartialEq for ArrayIdentity {
    fn eq(&self, other: &Self) -> bool {
        self.0.ptr_eq(&other.0)
    }
}

impl Eq for ArrayIdentity {}

impl Hash for ArrayIdentity {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.as_ptr().cast::<()>().hash(state);
    }
}

impl Ports<&AnyArray> {
    /// An input in `f64`.
    pub(crate) fn array(&self, port: Port) -> Array {
        self[port].into()
    }
}

/// An array of `f64`.
impl From<Array> for AnyArray {
    fn from(Array { desc, values }: Array) -> Self {
        Self { desc, values: share(values) }
    }
}

/// It is exact but for an `i64` beyond 2⁵³.
impl From<&AnyArray> for Array {
    fn from(array: &AnyArray) -> Self {
        Self::from_fn(array.desc, |index| array.get(index))
    }
}

/// Equal arrays have the same type and dimensions. NaN equals nothing.
impl PartialEq for AnyArray {
    fn eq(&self, other: &Self) -> bool {
        (self.desc, self.data_type()) == (other.desc, other.data_type())
            && (0..self.desc.len()).all(|index| self.number(index) == other.number(index))
    }
}

impl fmt::Debug for AnyArray {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "AnyArray({} {:?})", self.data_type(), self.desc)
    }
}
