id: sxr2330p
name: SXR2330P
soc_model: 75
arch: v79
vtcm_mib: 8
fp16: true
memory_cap_mib: 3072
