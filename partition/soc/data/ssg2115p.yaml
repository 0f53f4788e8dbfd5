id: ssg2115p
name: SSG2115P
soc_model: 46
arch: v73
vtcm_mib: 2
fp16: false
memory_cap_mib: 3072
rates: {like: qcm6490}
