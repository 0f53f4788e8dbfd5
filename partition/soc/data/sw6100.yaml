id: sw6100
name: SW6100
soc_model: 96
arch: v81
vtcm_mib: 4
fp16: false
memory_cap_mib: 3072
rates: {like: qcm6490}
