//! Compiles the kernels with the nvcc that cuda-locate finds.

#[cfg(feature = "kernels")]
fn main() -> Result<(), cuda_locate::Error> {
    let cuda = cuda_locate::Locator::new().cuda(">=12").locate()?;
    cuda.kernels().files("kernels/normalize.cu").fatbin()?;
    cuda.kernels().files("kernels/saxpy.cu").static_library("saxpy")?;
    Ok(())
}

#[cfg(not(feature = "kernels"))]
fn main() {
    println!("cargo::rerun-if-changed=build.rs");
}
