id: sa8797
name: Snapdragon SA8797
soc_model: 72
arch: v81
vtcm_mib: 16
fp16: true
memory_cap_mib: 3072
