id: sm8550
name: Snapdragon 8 Gen 2
soc_model: 43
arch: v73
vtcm_mib: 8
fp16: true
memory_cap_mib: 2048
