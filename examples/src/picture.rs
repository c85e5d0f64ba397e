//! Reading, making, cropping and tiling pictures.

use std::path::Path;

use anyhow::{Context, Result};
use image::imageops::{self, FilterType};
use image::{DynamicImage, GrayImage, ImageDecoder, ImageReader, ImageResult, Luma, Rgb, RgbImage};

/// Reads a PNG or JPEG, whatever its name ends in, and turns it upright. What is transparent
/// becomes white.
pub fn read(path: &Path) -> Result<RgbImage> {
    let decode = || {
        let decoder = ImageReader::open(path)?.with_guessed_format()?.into_decoder()?;
        image::Limits::default().reserve(decoder.total_bytes())?;
        anyhow::Ok(upright(decoder)?)
    };
    decode().with_context(|| format!("cannot read {} as a PNG or JPEG", path.display()))
}

/// As [`read`], from a decoder whose limits the caller has checked.
pub fn upright(mut decoder: impl ImageDecoder) -> ImageResult<RgbImage> {
    let orientation = decoder.orientation()?;
    let mut picture = DynamicImage::from_decoder(decoder)?;
    picture.apply_orientation(orientation);
    Ok(flatten(picture))
}

fn flatten(picture: DynamicImage) -> RgbImage {
    if !picture.has_alpha() {
        return picture.into_rgb8();
    }
    let picture = picture.into_rgba8();
    RgbImage::from_fn(picture.width(), picture.height(), |x, y| {
        let [colour @ .., alpha] = picture[(x, y)].0.map(u16::from);
        Rgb(colour.map(|level| (255 - (255 - level) * alpha / 255) as u8))
    })
}

/// A red disc and a blue chequerboard on a gradient: edges in every direction.
pub fn generate() -> RgbImage {
    RgbImage::from_fn(512, 384, |x, y| {
        let in_disc = x.abs_diff(160).pow(2) + y.abs_diff(160).pow(2) < 110 * 110;
        let on_board = (288..480).contains(&x) && (160..352).contains(&y);
        Rgb(match (in_disc, on_board && (x / 32 + y / 32) % 2 == 0) {
            (true, _) => [230, 60, 40],
            (_, true) => [30, 60, 200],
            _ => [(x / 3) as u8, 120 + (y / 3) as u8, 140],
        })
    })
}

/// The middle of `picture` as ImageNet's classifiers expect it: a square of seven eighths of the
/// shorter side, scaled to `side` pixels.
pub fn center_crop(picture: &RgbImage, side: u32) -> RgbImage {
    let shorter = picture.width().min(picture.height());
    middle(picture, shorter - shorter / 8, side)
}

/// The largest square in the middle of `picture`, scaled to `side` pixels.
pub fn square(picture: &RgbImage, side: u32) -> RgbImage {
    middle(picture, picture.width().min(picture.height()), side)
}

fn middle(picture: &RgbImage, kept: u32, side: u32) -> RgbImage {
    let (width, height) = picture.dimensions();
    let middle = imageops::crop_imm(picture, (width - kept) / 2, (height - kept) / 2, kept, kept);
    imageops::resize(&*middle, side, side, FilterType::Triangle)
}

/// Lays the channels of one channels-last image side by side, each scaled to its own maximum.
pub fn tile_channels(values: &[f32], [channels, height, width]: [usize; 3]) -> GrayImage {
    let columns = channels.min(4);
    let size = [columns * width, channels.div_ceil(columns) * height];
    let mut sheet = GrayImage::new(size[0] as u32, size[1] as u32);
    for channel in 0..channels {
        let plane = || values.iter().skip(channel).step_by(channels);
        let peak = plane().fold(f32::MIN_POSITIVE, |peak, &value| peak.max(value));
        let (left, top) = (channel % columns * width, channel / columns * height);
        for (index, value) in plane().enumerate() {
            // The square root keeps faint responses visible beside the strongest.
            let level = (255.0 * (value / peak).sqrt()) as u8;
            let (x, y) = (left + index % width, top + index / width);
            sheet.put_pixel(x as u32, y as u32, Luma([level]));
        }
    }
    sheet
}

#[cfg(test)]
mod tests {
    use std::fs;

    use image::ImageFormat;

    use super::*;

    #[test]
    fn the_contents_decide_the_format_and_not_the_name() {
        let folder = tempfile::tempdir().unwrap();
        let (png, jpeg) = (folder.path().join("a.jpg"), folder.path().join("b"));
        generate().save_with_format(&png, ImageFormat::Png).unwrap();
        generate().save_with_format(&jpeg, ImageFormat::Jpeg).unwrap();
        assert_eq!(read(&png).unwrap(), generate());
        assert_eq!(read(&jpeg).unwrap().dimensions(), (512, 384));
    }

    #[test]
    fn a_missing_cut_or_foreign_file_is_named_in_the_error() {
        let folder = tempfile::tempdir().unwrap();
        let [missing, cut, text] = ["a.png", "b.png", "c.png"].map(|name| folder.path().join(name));
        generate().save(&cut).unwrap();
        fs::write(&cut, &fs::read(&cut).unwrap()[..200]).unwrap();
        fs::write(&text, "not a picture").unwrap();
        for path in [missing, cut, text] {
            let error = read(&path).unwrap_err().to_string();
            assert!(error.contains(path.to_str().unwrap()), "{error}");
        }
    }

    #[test]
    fn the_crop_drops_the_border_and_takes_any_shape() {
        let framed = RgbImage::from_fn(400, 256, |x, y| {
            Rgb([u8::from((88..312).contains(&x) && (16..240).contains(&y)) * 255; 3])
        });
        assert_eq!(center_crop(&framed, 224), RgbImage::from_pixel(224, 224, Rgb([255; 3])));
        assert_eq!(center_crop(&RgbImage::new(1, 9000), 224).dimensions(), (224, 224));
    }

    #[test]
    fn each_channel_gets_its_own_tile_and_scale() {
        let sheet = tile_channels(&[4.0, 0.0, 0.0, 1.0, 0.5, 0.0], [3, 1, 2]);
        assert_eq!(sheet.into_raw(), [255, 127, 0, 255, 0, 0]);
    }
}
