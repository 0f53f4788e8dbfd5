id: sxr1230p
name: SXR1230P
soc_model: 45
arch: v73
vtcm_mib: 2
fp16: false
memory_cap_mib: 3072
rates: {like: qcm6490}
