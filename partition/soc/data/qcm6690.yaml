id: qcm6690
name: Dragonwing Q-6690
aliases: [QCS6690]
soc_model: 78
arch: v73
vtcm_mib: 2
fp16: false
memory_cap_mib: 3072
assumed: [vtcm_mib]
rates: {like: qcm6490}
