package seam.sample

import seam.npu.DataType
import seam.npu.Model
import seam.npu.Tensor
import kotlin.math.exp

/** Runs a classifier that takes F32[1, 3, height, width], normalized as for ImageNet, and gives logits. */
class Classifier(
    private val model: Model,
    private val labels: List<String>,
) {
    data class Guess(
        val label: String,
        val probability: Float,
    )

    private val input = model.inputs.single()
    private val shape = input.shape

    init {
        require(input.type == DataType.F32 && shape.size == 4 && shape[0] == 1L && shape[1] == 3L) {
            "the model takes $input, and not one picture of three planes"
        }
    }

    val height = shape[2].toInt()
    val width = shape[3].toInt()
    private val pixels = Tensor.allocate(DataType.F32, *shape)

    /** Returns the likeliest labels for [width] × [height] colours, packed as a Bitmap gives them. */
    fun classify(colours: IntArray): List<Guess> {
        require(colours.size == width * height)
        val planes = pixels.data.asFloatBuffer()
        for (channel in 0..2) {
            for (colour in colours) {
                val level = (colour shr (16 - 8 * channel) and 0xff) / 255f
                planes.put((level - MEAN[channel]) / DEVIATION[channel])
            }
        }
        val outputs = model.run(mapOf(input.name to pixels))
        val logits = outputs.values.first().toFloatArray()
        val largest = logits.max()
        val odds = logits.map { exp(it - largest) }
        val sum = odds.sum()
        return odds
            .mapIndexed { i, each -> Guess(labels.getOrElse(i) { "class $i" }, each / sum) }
            .sortedByDescending { it.probability }
            .take(3)
    }

    private companion object {
        val MEAN = floatArrayOf(0.485f, 0.456f, 0.406f)
        val DEVIATION = floatArrayOf(0.229f, 0.224f, 0.225f)
    }
}
