"""The checks of hybrids.py, for Gemma 4, Granite, Ministral 3, OLMo 2, EXAONE 4 and Hunyuan.
Arguments, if any, name the models.
"""

import dense_models
import hybrids

if __name__ == "__main__":
    hybrids.main(dense_models, ["gemma4", "granite-moe", "ministral3", "olmo2", "hunyuan"])
