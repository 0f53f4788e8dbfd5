id: ssg2125p
name: SSG2125P
soc_model: 58
arch: v73
vtcm_mib: 2
fp16: false
memory_cap_mib: 3072
rates: {like: qcm6490}
