<!DOCTYPE qgis [
  <!ENTITY edge '<prop k="outline_color" v="#ffffff"/><prop k="outline_width" v="0.2"/>'>
]>
<qgis version="3.34.0" styleCategories="Symbology|Labeling" labelsEnabled="0">
  <renderer-v2 type="RuleRenderer">
    <rules>
      <rule symbol="0" label="Not answered" filter="answer IS NULL"/>
      <rule symbol="1" label="Right" filter="answer = 'right'"/>
      <rule symbol="2" label="Wrong" filter="answer = 'wrong'"/>
      <rule symbol="3" label="Unsure" filter="answer = 'unsure'"/>
    </rules>
    <symbols>
      <symbol name="0" type="marker"><layer class="SimpleMarker" pass="1"><prop k="name" v="hexagon"/><prop k="size" v="3.6"/><prop k="color" v="#ffffff"/><prop k="outline_color" v="#222222"/><prop k="outline_width" v="0.4"/></layer></symbol>
      <symbol name="1" type="marker"><layer class="SimpleMarker" pass="1"><prop k="name" v="circle"/><prop k="size" v="3"/><prop k="color" v="#009988"/>&edge;</layer></symbol>
      <symbol name="2" type="marker"><layer class="SimpleMarker" pass="1"><prop k="name" v="cross_fill"/><prop k="size" v="4.2"/><prop k="color" v="#cc3311"/><prop k="angle" v="45"/>&edge;</layer></symbol>
      <symbol name="3" type="marker"><layer class="SimpleMarker" pass="1"><prop k="name" v="diamond"/><prop k="size" v="3.4"/><prop k="color" v="#999999"/>&edge;</layer></symbol>
    </symbols>
  </renderer-v2>
</qgis>
