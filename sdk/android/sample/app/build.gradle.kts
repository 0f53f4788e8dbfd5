plugins {
    id("com.android.application")
    id("org.jetbrains.kotlin.android")
}

android {
    namespace = "seam.sample"
    compileSdk = 35

    defaultConfig {
        minSdk = 29
        targetSdk = 35
        versionCode = 1
        ndk.abiFilters += "arm64-v8a"
    }

    // A model is mapped where it lies in the package.
    androidResources.noCompress += "seam"

    // The DSP loads its half of Qualcomm's runtime from a file, so the libraries must be unpacked.
    packaging.jniLibs.useLegacyPackaging = true
    packaging.jniLibs.keepDebugSymbols += "**/libQnn*Skel.so"

    compileOptions {
        sourceCompatibility = JavaVersion.VERSION_17
        targetCompatibility = JavaVersion.VERSION_17
    }
    kotlinOptions.jvmTarget = "17"
}

dependencies {
    implementation(files("libs/seam.aar"))

    // Without these three, the app runs on the CPU. The last must be no older than the SDK that
    // prepared the models, which `seam doctor` shows as the HTP backend.
    implementation("com.microsoft.onnxruntime:onnxruntime-android:1.27.0")
    implementation("com.qualcomm.qti:onnxruntime-android-qnn:2.7.0")
    implementation("com.qualcomm.qti:qnn-runtime:2.51.0")
}
