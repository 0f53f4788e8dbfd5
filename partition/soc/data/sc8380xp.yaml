id: sc8380xp
name: Snapdragon X Elite
soc_model: 60
arch: v73
vtcm_mib: 8
fp16: true
memory_cap_mib: 3072
assumed: [vtcm_mib]
