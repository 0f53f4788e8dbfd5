id: sar2230p
name: SAR2230P
soc_model: 95
arch: v81
vtcm_mib: 4
fp16: false
memory_cap_mib: 3072
rates: {like: qcm6490}
