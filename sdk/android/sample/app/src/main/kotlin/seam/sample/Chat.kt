package seam.sample

import seam.npu.Answer
import seam.npu.Message
import seam.npu.Model
import seam.npu.Request
import seam.npu.SeamException

/** A conversation that forgets its oldest turns when the context is full. */
class Chat(
    private val model: Model,
) {
    private var history = listOf<Message>()

    @Volatile private var underWay: Answer? = null

    val turns get() = history.size

    /** Blocks until the answer is over, and gives each piece of it to [show]. */
    fun say(
        text: String,
        show: (String) -> Unit,
    ) {
        var kept = history
        while (true) {
            val asked = kept + Message.user(text)
            try {
                history = asked + answer(asked, show)
                return
            } catch (e: SeamException) {
                if (e.code != SeamException.Code.TOO_LONG || kept.isEmpty()) throw e
                kept = kept.drop(2)
            }
        }
    }

    private fun answer(
        turns: List<Message>,
        show: (String) -> Unit,
    ): Message =
        model.generate(Request(turns).recommended()).use { answer ->
            underWay = answer
            for (piece in answer) show(piece)
            answer.message
        }

    /** Ends the answer under way. Any thread may call it. */
    fun stop() {
        underWay?.cancel()
    }
}
