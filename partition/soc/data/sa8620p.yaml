id: sa8620p
name: Snapdragon SA8620P
aliases: [SA8620, SA8610, SA7255]
soc_model: 67
arch: v75
vtcm_mib: 2
fp16: true
memory_cap_mib: 3072
assumed: [vtcm_mib]
