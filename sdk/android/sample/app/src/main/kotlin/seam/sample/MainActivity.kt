package seam.sample

import android.app.Activity
import android.content.Intent
import android.graphics.ImageDecoder
import android.media.ThumbnailUtils
import android.net.Uri
import android.os.Bundle
import android.view.View
import android.view.ViewGroup.LayoutParams.MATCH_PARENT
import android.widget.Button
import android.widget.EditText
import android.widget.LinearLayout
import android.widget.ScrollView
import android.widget.TextView
import seam.npu.Model
import java.util.concurrent.Executors

/** Chats with the asset chat.seam, and classifies pictures with pictures.seam and labels.txt. */
class MainActivity : Activity() {
    private lateinit var transcript: TextView
    private lateinit var scroll: ScrollView

    // The models are opened, used and closed on this one thread.
    private val worker = Executors.newSingleThreadExecutor()
    private val opened = mutableListOf<AutoCloseable>()
    private val chat = lazy { Chat(open("chat.seam")) }
    private val classifier by lazy { Classifier(open("pictures.seam"), labels()) }

    override fun onCreate(state: Bundle?) {
        super.onCreate(state)
        transcript = TextView(this)
        scroll = ScrollView(this).apply { addView(transcript) }
        val prompt = EditText(this).apply { hint = "Ask something" }
        val buttons = LinearLayout(this)
        buttons.addView(button("Send") { send(prompt.text.toString()).also { prompt.text.clear() } })
        buttons.addView(button("Stop", ::stop))
        buttons.addView(button("Picture") { startActivityForResult(Intent(Intent.ACTION_GET_CONTENT).setType("image/*"), 0) })
        setContentView(
            LinearLayout(this).apply {
                orientation = LinearLayout.VERTICAL
                fitsSystemWindows = true
                addView(scroll, LinearLayout.LayoutParams(MATCH_PARENT, 0, 1f))
                addView(prompt)
                addView(buttons)
            },
        )
    }

    private fun button(
        label: String,
        action: () -> Unit,
    ) = Button(this).apply {
        text = label
        setOnClickListener { action() }
    }

    private fun show(text: String) =
        runOnUiThread {
            transcript.append(text)
            scroll.post { scroll.fullScroll(View.FOCUS_DOWN) }
        }

    private fun inBackground(work: () -> Unit) =
        worker.execute {
            try {
                if (!worker.isShutdown) work()
            } catch (e: Exception) {
                show("\n[$e]\n")
            }
        }

    private fun open(asset: String): Model =
        openModel(asset).also { model ->
            opened += model
            opened += PowerWatch(applicationContext, model)
            show("\n[$asset runs on the ${model.engine}: ${model.reason}]\n")
        }

    private fun labels() = runCatching { assets.open("labels.txt").reader().use { it.readLines() } }.getOrDefault(listOf())

    private fun send(text: String) =
        inBackground {
            val conversation = chat.value
            show("\n> $text\n")
            conversation.say(text, ::show)
            show("\n")
        }

    private fun stop() {
        if (chat.isInitialized()) chat.value.stop()
    }

    override fun onActivityResult(
        request: Int,
        result: Int,
        intent: Intent?,
    ) {
        intent?.data?.let { picture -> inBackground { classify(picture) } }
    }

    private fun classify(picture: Uri) {
        val (width, height) = classifier.width to classifier.height
        val whole =
            ImageDecoder.decodeBitmap(ImageDecoder.createSource(contentResolver, picture)) { decoder, info, _ ->
                decoder.allocator = ImageDecoder.ALLOCATOR_SOFTWARE
                decoder.setTargetSampleSize(minOf(info.size.width / width, info.size.height / height).coerceAtLeast(1))
            }
        val colours = IntArray(width * height)
        ThumbnailUtils.extractThumbnail(whole, width, height).getPixels(colours, 0, width, 0, 0, width, height)
        show(classifier.classify(colours).joinToString("\n", "\n", "\n") { "%3.0f%% %s".format(100 * it.probability, it.label) })
    }

    override fun onDestroy() {
        stop()
        worker.execute { opened.asReversed().forEach { it.close() } }
        worker.shutdown()
        super.onDestroy()
    }
}
