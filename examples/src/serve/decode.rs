//! From a stranger's bytes to pixels, in bounded memory, and the ways in which a request fails.

use std::fmt::Display;
use std::io::Cursor;

use hyper::StatusCode;
use image::{ImageDecoder, ImageError, ImageReader, RgbImage};

use crate::picture;

/// Scaling a thinner picture by its shorter side would make the longer one huge.
const MAX_ASPECT: u32 = 16;

/// Four channels of 16 bits, and as much again for a decoder's own buffers.
const MAX_BYTES_PER_PIXEL: u64 = 16;

/// Room for a decoder's tables and a picture's metadata.
const OVERHEAD_BYTES: u64 = 4 << 20;

/// Why a request gets no classes.
pub(super) struct Refusal(pub(super) StatusCode, pub(super) String);

impl Refusal {
    pub(super) fn new(status: StatusCode, reason: impl Display) -> Self {
        Self(status, format!("{reason:#}"))
    }
}

impl From<ImageError> for Refusal {
    fn from(error: ImageError) -> Self {
        let status = match error {
            ImageError::Unsupported(_) => StatusCode::UNSUPPORTED_MEDIA_TYPE,
            ImageError::Limits(_) => StatusCode::PAYLOAD_TOO_LARGE,
            _ => StatusCode::BAD_REQUEST,
        };
        Self::new(status, format_args!("cannot read the body as a PNG or JPEG: {error}"))
    }
}

/// A picture's size is checked from its header, since a small file can hold a huge one.
pub(super) fn decode(body: &[u8], max_pixels: u32) -> Result<RgbImage, Refusal> {
    let mut reader = ImageReader::with_format(Cursor::new(body), image::guess_format(body)?);
    let mut limits = image::Limits::default();
    limits.max_alloc = Some(u64::from(max_pixels) * MAX_BYTES_PER_PIXEL + OVERHEAD_BYTES);
    reader.limits(limits);
    let decoder = reader.into_decoder()?;
    let (width, height) = decoder.dimensions();
    if width.checked_mul(height).is_none_or(|pixels| pixels > max_pixels) {
        let reason = format!("{width}×{height} is more than {max_pixels} pixels");
        return Err(Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, reason));
    }
    if width.min(height) < width.max(height).div_ceil(MAX_ASPECT).max(1) {
        let reason = format!("{width}×{height} is thinner than {MAX_ASPECT} to 1");
        return Err(Refusal::new(StatusCode::UNPROCESSABLE_ENTITY, reason));
    }
    Ok(picture::upright(decoder)?)
}
