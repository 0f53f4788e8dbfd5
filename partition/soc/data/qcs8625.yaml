id: qcs8625
name: QCS8625
soc_model: 90
arch: v75
vtcm_mib: 2
fp16: true
memory_cap_mib: 3072
assumed: [vtcm_mib]
